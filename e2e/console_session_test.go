package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// A tab makes requests as a page at an origin would, to a gateway under any host's name.
type tab struct {
	Caller
	host, origin, cookie, key string
}

func tabAt(c Caller) tab { return tab{Caller: c, host: c.Gateway.HTTP, origin: c.Gateway.URL()} }

func (b tab) send(t *testing.T, method, path, body string, headers ...string) Reply {
	t.Helper()
	for name, value := range map[string]string{"Origin": b.origin, "Cookie": b.cookie, "Itx-Session-Key": b.key} {
		if value != "" {
			headers = append(headers, name, value)
		}
	}
	response := b.openApp(t, method, "http://"+b.host+path, body, headers...)
	if response.StatusCode == http.StatusSwitchingProtocols {
		return Reply{Status: response.StatusCode}
	}
	reply, err := readReply(response)
	require.NoError(t, err)
	return reply
}

func (b tab) open(t *testing.T, code string) Reply {
	t.Helper()
	return b.send(t, http.MethodPost, "/console/session", `{"token": "`+code+`"}`)
}

// signIn returns the tab with the session that a code opens.
func (b tab) signIn(t *testing.T, code string) (tab, *http.Cookie) {
	t.Helper()
	reply := b.open(t, code)
	b.key = reply.OK(t).Get("key").String()
	cookie, err := http.ParseSetCookie(reply.Header.Get("Set-Cookie"))
	require.NoError(t, err)
	b.cookie = cookie.Name + "=" + cookie.Value
	return b, cookie
}

func (b tab) awaitSignedOut(t *testing.T) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, http.StatusUnauthorized, b.send(t, http.MethodGet, "/v1/caller", "").Status)
	})
}

var signInLink = regexp.MustCompile(`(\S+)/#sign-in=(\w+)`)

func (c Caller) newSignIn(t *testing.T) (code string) {
	t.Helper()
	return c.Post(t, "/v1/sign-ins", Object{}).OK(t).Get("code").String()
}

func printedLink(t *testing.T, process *topology.Process) (base, code string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.Regexp(c, signInLink, process.Log()) })
	link := signInLink.FindStringSubmatch(process.Log())
	return link[1], link[2]
}

func TestSignInLinkWorksOnce(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		link := signInLink.FindStringSubmatch(p.CLI(t, "console").OK(t))
		require.Equal(t, p.Gateway.URL(), link[1])
		p.As(link[2]).Get(t, "/v1/caller").Fails(t, errs.Unauthenticated)
		tabAt(p.Caller).open(t, link[2]+"x").Fails(t, errs.Unauthenticated, "itx console")
		tabAt(p.Caller).open(t, p.Token).Fails(t, errs.Unauthenticated)

		var opened atomic.Int32
		var browsers sync.WaitGroup
		for i := range 8 {
			browsers.Go(func() {
				at := p.As("").Via(i % 2)
				reply, err := at.Send(bounded(t), http.MethodPost, "/console/session", Object{"token": link[2]}, "Origin", at.Gateway.URL())
				if assert.NoError(t, err) && reply.Status != http.StatusUnauthorized {
					assert.Equal(t, http.StatusOK, reply.Status, reply.Body)
					opened.Add(1)
				}
			})
		}
		browsers.Wait()
		assert.EqualValues(t, 1, opened.Load())

		oldest := p.newSignIn(t)
		for range 50 {
			p.newSignIn(t)
		}
		tabAt(p.Caller).open(t, oldest).Fails(t, errs.Unauthenticated)

		p.NewToken(t, Object{"context": p.ID}).CLI(t, "console").Fails(t, "confined")
		assert.NotContains(t, p.Admin().Get(t, "/v1/contexts/global/tokens").OK(t).Body, "session")
	})
}

func TestSessionEndsWithItsToken(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		member := p.NewToken(t, Object{})
		session := func() tab {
			b, _ := tabAt(p.Via(1)).signIn(t, member.newSignIn(t))
			return b
		}
		signedOut, ended := session(), session()
		caller := ended.send(t, http.MethodGet, "/v1/caller", "").OK(t)
		assert.Equal(t, member.Get(t, "/v1/caller").OK(t).Body, caller.Body)
		ended.send(t, http.MethodPost, "/v1/projects", `{"slug": "no"}`).Fails(t, errs.Forbidden)

		require.Equal(t, http.StatusNoContent, signedOut.send(t, http.MethodDelete, "/console/session", "").Status)
		signedOut.awaitSignedOut(t)
		unused := member.newSignIn(t)
		assert.Contains(t, member.CLI(t, "console", "--sign-out").OK(t), "ended 2")
		ended.awaitSignedOut(t)
		tabAt(p.Caller).open(t, unused).Fails(t, errs.Unauthenticated)

		revoked, unused := session(), member.newSignIn(t)
		p.Do(t, http.MethodDelete, "/v1/contexts/self/tokens/"+caller.Get("tokenId").String(), nil).OK(t)
		revoked.awaitSignedOut(t)
		tabAt(p.Caller).open(t, unused).Fails(t, errs.Unauthenticated)
	})
}

func TestSessionCookieServesOnlyTheConsole(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		own, cookie := tabAt(p.Caller).signIn(t, p.newSignIn(t))
		assert.True(t, cookie.HttpOnly)
		assert.Equal(t, http.SameSiteStrictMode, cookie.SameSite)
		assert.Empty(t, cookie.Domain)
		assert.Contains(t, own.send(t, http.MethodGet, "/", "").OK(t).Header.Get("Content-Security-Policy"), "default-src 'none'; script-src 'self';")

		port := own.host[strings.LastIndex(own.host, ":"):]
		upgrade := []string{"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA=="}
		doors := func(b tab, headers ...string) []Reply {
			return []Reply{
				b.send(t, http.MethodGet, "/v1/projects", "", headers...),
				b.send(t, http.MethodPost, "/v1/contexts/self:invoke", `{"path": ["describe"]}`, headers...),
				b.send(t, http.MethodPost, "/api/itx/self", "", headers...),
				b.send(t, http.MethodGet, "/api/itx/self", "", append(headers, upgrade...)...),
			}
		}
		for _, reply := range doors(own) {
			assert.Less(t, reply.Status, 300, reply.Body)
		}
		refused := func(host, origin string, headers ...string) {
			b := tab{Caller: own.Caller, host: host, origin: origin, cookie: own.cookie}
			for _, reply := range append(doors(b, headers...),
				b.send(t, http.MethodGet, "/v1/streams/self/x", "", append(headers, "Accept", "text/event-stream")...),
				b.send(t, http.MethodDelete, "/console/session", "", headers...),
				b.send(t, http.MethodPost, "/console/session", "{}", headers...),
			) {
				reply.Fails(t, errs.Forbidden)
			}
		}
		for _, origin := range []string{"", "null", "http://127.0.0.1", own.origin + "0", "http://app.localhost" + port, "https://" + own.host} {
			refused(own.host, origin)
		}
		refused(own.host, "", "Sec-Fetch-Site", "same-site", "Referer", own.origin+"/")
		refused(own.host, "", "Referer", "http://app.localhost"+port+"/")
		for _, host := range []string{"app.localhost" + port, "example.com" + port} {
			refused(host, "http://"+host, "Sec-Fetch-Site", "same-origin")
			tab{Caller: p.Caller, host: host}.send(t, http.MethodGet, "/", "").Fails(t, errs.Forbidden, "--public-url")
		}

		// A token needs no origin, and a cookie beside it counts for nothing.
		foreign := tab{Caller: own.Caller, host: own.host, origin: "http://example.com", cookie: own.cookie}
		foreign.send(t, http.MethodGet, "/v1/projects", "", "Authorization", "Bearer "+p.Token).OK(t)
		foreign.send(t, http.MethodGet, "/v1/projects", "", "Authorization", "Bearer no").Fails(t, errs.Unauthenticated)
		// A server at another port of the host is sent the cookie, and can claim any origin.
		neighbour := own
		neighbour.key = ""
		neighbour.send(t, http.MethodPost, "/v1/contexts/self/tokens", "{}").Fails(t, errs.Unauthenticated)
		for _, half := range []string{cookie.Value, own.key} {
			p.As(half).Get(t, "/v1/caller").Fails(t, errs.Unauthenticated)
		}
		own.cookie += "; " + own.cookie
		own.send(t, http.MethodGet, "/v1/projects", "").Fails(t, errs.Unauthenticated)
	})
}

func TestServePrintsASignInLinkButNotIntoAClustersLogs(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		for _, process := range p.Deployment.Processes {
			if p.Deployment.Shape == topology.Single {
				base, _ := printedLink(t, process)
				assert.Equal(t, process.URL(), base)
			} else {
				assert.NotRegexp(t, signInLink, process.Log())
			}
		}
	})
}

func TestSessionBehindAProxyOutlastsARestartButNotTheAdminsToken(t *testing.T) {
	t.Parallel()
	const public = "https://itx.example.com"
	admin := deploy(t, topology.Config{Shape: topology.Single, Args: []string{"--public-url", public}}).Admin()
	base, code := printedLink(t, admin.Gateway)
	assert.Equal(t, public, base)
	b, cookie := tab{Caller: admin, host: "itx.example.com", origin: public}.signIn(t, code)
	assert.Equal(t, "__Host-itx-session", cookie.Name)
	assert.True(t, cookie.Secure)

	require.NoError(t, admin.Gateway.Restart(bounded(t)))
	b.open(t, code).Fails(t, errs.Unauthenticated)
	for _, b.host = range []string{admin.Gateway.HTTP, "itx.example.com"} {
		assert.Equal(t, "admin", b.send(t, http.MethodGet, "/v1/caller", "").OK(t).Get("kind").String())
		sibling := b
		sibling.origin = "https://app.itx.example.com"
		sibling.send(t, http.MethodGet, "/v1/caller", "").Fails(t, errs.Forbidden)
	}

	admin.Gateway.Env = append(admin.Gateway.Env, "ITX_ADMIN_TOKEN=another-token-of-the-admins")
	require.NoError(t, admin.Gateway.Restart(bounded(t)))
	b.send(t, http.MethodGet, "/v1/caller", "").Fails(t, errs.Unauthenticated)
}

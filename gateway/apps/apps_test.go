package apps_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/gateway/apps"
	"github.com/itx/itx/gateway/door/doortest"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/apphost"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/rpc"
)

// ingress answers every visit with one part.
type ingress struct {
	registryv1.UnimplementedIngressServiceServer
	got   *registryv1.VisitRequest
	reply *registryv1.VisitResponse
}

func (i *ingress) Visit(r *registryv1.VisitRequest, stream registryv1.IngressService_VisitServer) error {
	i.got = r
	return stream.Send(i.reply)
}

func open(t *testing.T) (i *ingress, handler http.Handler, origin string) {
	i = &ingress{reply: &registryv1.VisitResponse{Status: 200, Data: []byte("<p>"), Last: true}}
	env, _ := doortest.Env(t, rpc.Service{Desc: &registryv1.IngressService_ServiceDesc, Impl: i, Internal: true})
	hosts, err := apphost.Parse("https://*.apps.test")
	require.NoError(t, err)
	return i, apps.New(env.Draining, env.Conn, hosts, http.NotFoundHandler()), hosts.Origin(ident.New("prj_"), "shop")
}

func TestOtherHostsAreLeftAlone(t *testing.T) {
	i, handler, _ := open(t)
	assert.Equal(t, http.StatusNotFound, doortest.Do(handler, "GET https://itx.test/", "").Code)
	assert.Nil(t, i.got)
}

func TestAnAppSeesNoneOfItxsCookiesNorTheLink(t *testing.T) {
	i, handler, origin := open(t)
	doortest.Do(handler, "POST "+origin+"/a?x=1&itx-share=link", "body", "Cookie: itx-session=s; mine=1; __Host-ITX_share=l", "Keep-Alive: 5")
	assert.Equal(t, []any{"shop", origin + "/a?x=1", "link", "body"}, []any{i.got.GetApp(), i.got.GetUrl(), i.got.GetShare(), string(i.got.GetBody())})
	assert.Equal(t, []string{"Cookie", "mine=1"}, i.got.GetHeaders())
}

func TestAnAppSetsCookiesOnlyForItself(t *testing.T) {
	i, handler, origin := open(t)
	i.reply.Headers = []string{"set-cookie", "a=1; Domain=apps.test; Path=/", "set-cookie", "itx-session=x", "set-cookie", "=itx_share=x", "content-length", "99"}
	header := doortest.Do(handler, "GET "+origin+"/", "").Header()
	assert.Equal(t, []string{"a=1; Path=/"}, header["Set-Cookie"])
	assert.Empty(t, header.Get("Content-Length"))
	assert.Empty(t, header.Get("Content-Type"), "the type is not guessed")
}

func TestABrowsersLinkBecomesACookie(t *testing.T) {
	i, handler, origin := open(t)
	w := doortest.Do(handler, "GET "+origin+"/a?itx-share=link", "", "Accept: text/html")
	assert.Equal(t, origin+"/a", w.Header().Get("Location"))
	assert.Equal(t, "__Host-itx_share=link; Path=/; HttpOnly; Secure; SameSite=Lax", w.Header().Get("Set-Cookie"))
	assert.Nil(t, i.got)

	for _, c := range []struct {
		method  string
		headers []string
		counts  bool
	}{
		{"POST", []string{"Sec-Fetch-Site: same-origin"}, true},
		{"POST", []string{"Origin: " + origin}, true},
		{"GET", []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Dest: document"}, true},
		{"GET", []string{"Sec-Fetch-Site: same-site", "Sec-Fetch-Dest: iframe"}, false},
		{"POST", []string{"Sec-Fetch-Site: same-site", "Sec-Fetch-Dest: document"}, false},
		{"POST", []string{"Origin: https://other.apps.test"}, false},
	} {
		doortest.Do(handler, c.method+" "+origin+"/", "", append(c.headers, "Cookie: __Host-itx_share=link")...)
		assert.Equal(t, c.counts, i.got.GetShare() == "link", c)
	}
}

func TestWhatCannotBeServed(t *testing.T) {
	i, handler, origin := open(t)
	get := "GET " + origin + "/"
	assert.Contains(t, doortest.Do(handler, get, "", "Upgrade: WebSocket").Body.String(), "no WebSocket")
	i.reply.Last = false
	assert.PanicsWithValue(t, http.ErrAbortHandler, func() { doortest.Do(handler, get, "") }, "a body that broke off")
	i.reply = &registryv1.VisitResponse{Status: 101}
	assert.Contains(t, doortest.Do(handler, get, "").Body.String(), "CAPABILITY_ERROR")
}

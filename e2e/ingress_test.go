package e2e

import (
	"bufio"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
)

const site = `
	async fetch(request) {
		const { pathname, search } = new URL(request.url);
		if (pathname === "/fail") throw new Error("a private detail");
		if (pathname === "/upload") return new Response(new TextEncoder().encode("<html>"));
		if (pathname === "/events") {
			const itx = await this.env.ITX.get();
			const steps = [() => "first\n", () => itx.streams.get("/go").waitForEvent({ afterOffset: 0, timeoutMs: 50000 }).then(() => "second\n")];
			return new Response(new ReadableStream({ async pull(out) { steps.length ? out.enqueue(new TextEncoder().encode(await steps.shift()())) : out.close(); } }));
		}
		const headers = [["set-cookie", "a=1; Domain=localhost; Path=/"], ["set-cookie", "itx_share=x"]];
		return Response.json({ at: pathname + search, headers: Object.fromEntries(request.headers), body: await request.text() }, { headers });
	}`

// openApp makes a request for an app's URL at the caller's gateway, with no token and no redirects.
func (c Caller) openApp(t *testing.T, method, address, body string, headers ...string) *http.Response {
	t.Helper()
	app, err := url.Parse(address)
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(bounded(t), method, c.Gateway.URL()+app.RequestURI(), strings.NewReader(body))
	require.NoError(t, err)
	request.Host = app.Host
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Add(pair[0], pair[1])
	}
	response, err := c.Deployment.http.Transport.RoundTrip(request)
	require.NoError(t, err)
	t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

func (c Caller) visit(t *testing.T, method, address, body string, headers ...string) Reply {
	t.Helper()
	reply, err := readReply(c.openApp(t, method, address, body, headers...))
	require.NoError(t, err)
	return reply
}

func TestAnExposedCapabilityIsPrivateUntilItIsMarkedPublic(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.provideAddress(t, "site", workerWith(site)).OK(t)
		p.Invoke(t, []string{"expose"}, Object{"name": "sites"}).Fails(t, errs.NotFound, `"site"`)
		confined := p.NewToken(t, Object{"context": p.ID})
		confined.Invoke(t, []string{"expose"}, Object{"name": "site"}).Fails(t, errs.Forbidden)
		app := p.Invoke(t, []string{"expose"}, Object{"name": "site"}).OK(t).Get("result.url").String()
		assert.Regexp(t, `^http://site-[a-z0-9-]+\.localhost:\d+/$`, app)

		stranger := p.Deployment.NewProject(t)
		for _, token := range []string{"", "nonsense", confined.Token, stranger.Token} {
			p.visit(t, "GET", app+"metrics", "", "Authorization", "Bearer "+token).Fails(t, errs.Unauthenticated)
		}
		for _, token := range []string{p.Token, p.Deployment.AdminToken} {
			got := p.Via(1).visit(t, "POST", app+"v1/x?y=1", "héllo", "Authorization", "Bearer "+token, "Cookie", "itx_session=s; mine=1").OK(t)
			assert.Equal(t, []string{"/v1/x?y=1", "héllo", "mine=1"}, []string{got.Get("at").String(), got.Get("body").String(), got.Get("headers.cookie").String()})
			assert.NotContains(t, got.Body, token)
			assert.Equal(t, []string{"a=1; Path=/"}, got.Header.Values("Set-Cookie"))
		}

		assert.Equal(t, app, p.Invoke(t, []string{"expose"}, Object{"name": "site", "public": true}).OK(t).Get("result.url").String())
		assert.Equal(t, "Bearer own", p.visit(t, "GET", app, "", "Authorization", "Bearer own").OK(t).Get("headers.authorization").String())
		assert.NotContains(t, p.visit(t, "GET", app, "", "Authorization", "Bearer "+stranger.Token).OK(t).Body, stranger.Token)
		assert.NotContains(t, p.visit(t, "GET", app+"fail", "").Fails(t, errs.CapabilityError).Body, "private detail")
		p.visit(t, "GET", app+"fail", "", "Authorization", "Bearer "+p.Token).Fails(t, errs.CapabilityError, "private detail")
		p.visit(t, "GET", app, "", "X-Key", `getSecret("/secrets/x")`).Fails(t, errs.BadRequest, "placeholder")
		p.visit(t, "POST", app, strings.Repeat("x", 8<<20+1)).Fails(t, errs.LimitExceeded)

		assert.Empty(t, p.visit(t, "GET", app+"upload", "").OK(t).Header.Values("Content-Type"))

		p.visit(t, "HEAD", app+"events", "").OK(t) // The next request has its connection.
		events := bufio.NewScanner(p.openApp(t, "GET", app+"events", "").Body)
		require.True(t, events.Scan())
		appendTypes(t, p.goSDK(t).Stream("/go"), "go")
		require.True(t, events.Scan())
		assert.Equal(t, "second", events.Text())
		assert.False(t, events.Scan())
		require.NoError(t, events.Err())

		assert.Equal(t, app, p.Invoke(t, []string{"expose", "list"}).OK(t).Get("result.0.url").String())
		p.Invoke(t, []string{"expose", "revoke"}, Object{"name": "site"}).OK(t)
		p.visit(t, "GET", app, "").Fails(t, errs.NotFound)
	})
}

func TestASharedLinkOpensOneAppForAWhile(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		share := func(name string, seconds int) (app, query string) {
			p.provideAddress(t, name, workerWith(site)).OK(t)
			app, query, _ = strings.Cut(p.Invoke(t, []string{"shareUrl"}, Object{"name": name, "ttlSeconds": seconds}).OK(t).Get("result").String(), "?")
			return app, query
		}
		app, query := share("site", 600)
		other, brief := share("other", 1)
		assert.Equal(t, "/page?a=1", p.visit(t, "GET", app+"page?a=1&"+query, "").OK(t).Get("at").String())
		p.visit(t, "GET", app, "").Fails(t, errs.Unauthenticated)
		p.visit(t, "GET", other+"?"+query, "").Fails(t, errs.Unauthenticated)
		p.visit(t, "GET", app+"?"+query+"A", "").Fails(t, errs.Unauthenticated)

		opened := p.visit(t, "GET", app+"?"+query, "", "Accept", "text/html")
		assert.Equal(t, app, opened.Header.Get("Location"))
		cookie, _, _ := strings.Cut(opened.Header.Get("Set-Cookie"), ";")
		assert.False(t, p.visit(t, "POST", app, "", "Cookie", cookie, "Origin", strings.TrimSuffix(app, "/")).OK(t).Get("headers.cookie").Exists())
		p.visit(t, "POST", app, "", "Cookie", cookie, "Origin", strings.TrimSuffix(other, "/")).Fails(t, errs.Unauthenticated)

		eventually(t, func(c *assert.CollectT) {
			assert.Equal(c, http.StatusUnauthorized, p.visit(t, "GET", other+"?"+brief, "").Status)
		})
		p.Invoke(t, []string{"expose", "revoke"}, Object{"name": "site"}).OK(t)
		share("site", 600)
		p.visit(t, "GET", app+"?"+query, "").Fails(t, errs.Unauthenticated)
	})
}

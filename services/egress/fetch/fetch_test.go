package fetch_test

import (
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/coder/websocket"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress/egresstest"
	"github.com/itx/itx/services/egress/fetch"
)

func TestASecretReachesItsOriginAndIsScrubbedFromTheResponse(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Echo", r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusTeapot)
		egresstest.EchoAuthorization(w, r)
	})
	f.set(`{"material": %q, "origins": [%q]}`, marker, api.URL)

	a := f.fetch(get(api.URL+"/a b?c=d e", "Authorization", "Bearer "+key))
	assert.Equal(t, "Bearer "+marker, api.Last().Header.Get("Authorization"))
	assert.Equal(t, "/a%20b?c=d%20e", api.Last().RequestURI)
	assert.EqualValues(t, http.StatusTeapot, a.GetStatus())
	assert.Equal(t, "Bearer [REDACTED]", a.body)
	assert.Equal(t, "Bearer [REDACTED]", a.header("x-echo"))
	assert.Equal(t, "17", a.header("content-length"))
	assert.Equal(t, 1, a.messages)
}

func TestEachPlaceIsEscapedInItsOwnWay(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	const odd = `a b/c&d="é"+%\`
	f.set(`{"material": {"users": ["ann"], "keys": {"odd": %q, "n": 9007199254740993}}, "origins": [%q], "places": ["headers", "path", "query", "body"]}`, odd, api.URL)
	field := func(name string) string { return `getSecret("/secrets/key", { field: "` + name + `" })` }

	basic := base64.StdEncoding.EncodeToString([]byte(field("users.0") + ":" + field("keys.odd")))
	f.fetch(post(api.URL+"/bot"+field("keys.odd")+"/x?k="+url.QueryEscape(field("keys.odd"))+"&n="+field("keys.n"),
		`{"z":1, "k":`+string(value.Of(field("keys.odd")))+`}`, "content-type", "application/json", "authorization", "Basic "+basic))
	got := api.Last()
	user, password, _ := got.BasicAuth()
	assert.Equal(t, []string{"ann", odd}, []string{user, password})
	assert.Equal(t, "/bot"+url.PathEscape(odd)+"/x", got.URL.EscapedPath())
	assert.Equal(t, url.Values{"k": {odd}, "n": {"9007199254740993"}}, got.URL.Query())
	assert.Equal(t, `{"z":1, "k":`+string(value.Of(odd))+`}`, got.Body)

	f.fetch(post(api.URL, url.Values{"k": {field("keys.odd")}}.Encode(), "content-type", "application/x-www-form-urlencoded"))
	form, err := url.ParseQuery(api.Last().Body)
	require.NoError(t, err)
	assert.Equal(t, url.Values{"k": {odd}}, form)
	egresstest.RequireRefused(t, f.try(get(api.URL, "x", field("users.00"))).err, "bad-placeholder")
}

func TestAPlaceholderThatCannotBeHonouredIsRefusedAndNothingIsSent(t *testing.T) {
	f := start(t)
	api, other := egresstest.Serve(t, egresstest.SayOK), egresstest.Serve(t, egresstest.SayOK)
	f.set(`{"material": %q, "origins": [%q]}`, marker, api.URL)
	f.set(`{"path": "/secrets/lines", "material": "a\nb", "origins": [%q], "places": ["headers", "query"]}`, api.URL)
	streamed := post(api.URL, "data "+key)
	streamed.More = true
	for reason, heads := range map[string][]*egressv1.FetchRequest{
		"origin-not-pinned": {get(other.URL, "x", key), get(strings.Replace(api.URL, "http:", "https:", 1), "x", key)},
		"unknown-secret":    {get(api.URL, "x", `getSecret("/secrets/none")`), get(api.URL, "x", `getSecret("~/none")`)},
		"place-not-allowed": {get(api.URL + "/" + key), get(api.URL + "?k=" + key), post(api.URL, string(value.Of(key)), "content-type", "application/json")},
		"bad-placeholder": {
			get(api.URL, "x", `getSecret(/secrets/key)`), get(api.URL, "x", `getSecret("key")`), post(api.URL, key), streamed,
			get(api.URL, "x", `getSecret("/secrets/key", { field: "a" })`), get(api.URL, "x", `getSecret("/secrets/lines")`),
			get(api.URL + `?k=%getSecret("/secrets/lines")`), get(api.URL + "#" + key),
		},
	} {
		for _, head := range heads {
			egresstest.RequireRefused(t, f.try(head).err, reason)
		}
	}
	assert.Zero(t, api.Count()+other.Count())

	literal := post(api.URL, key)
	literal.LiteralBody = true
	f.fetch(literal)
	assert.Equal(t, key, api.Last().Body)
}

func TestAMalformedRequestIsToldItsFault(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	trace := get(api.URL)
	trace.Method = "trace"
	for word, head := range map[string]*egressv1.FetchRequest{
		"https://": get("/relative"), "Basic auth": get(strings.Replace(api.URL, "//", "//a:b@", 1)), "method": trace,
		"line break": get(api.URL, "x", "a\r\nb: c"), "header's name": get(api.URL, "a b", "c"), "Host": get(api.URL, "host", "other.test"),
	} {
		egresstest.RequireError(t, f.try(head).err, errs.BadRequest, word)
	}
	egresstest.RequireError(t, f.try(get(api.URL, "x", strings.Repeat(key, 257))).err, errs.LimitExceeded, "placeholders")
	assert.Zero(t, api.Count())
}

func TestLoopbackNeedsAnAllowanceForTheProject(t *testing.T) {
	for allowance, reaches := range map[string]bool{"other=127.0.0.0/8": false, "test=127.0.0.0/8": true, project + "=127.0.0.1": true} {
		t.Run(allowance, func(t *testing.T) {
			f := startWith(t, allowance, nil)
			api := egresstest.Serve(t, egresstest.SayOK)
			if a := f.try(get(api.URL)); reaches {
				assert.Equal(t, "ok", a.body)
			} else {
				egresstest.RequireRefused(t, a.err, "address-not-allowed")
				assert.Zero(t, api.Count())
			}
		})
	}
}

func TestNoAllowanceOrRedirectOpensItxsOwnPort(t *testing.T) {
	own := egresstest.Serve(t, egresstest.SayOK)
	f := startWith(t, "127.0.0.0/8", func(_ context.Context, to netip.AddrPort) (bool, error) {
		return to.String() == own.Listener.Addr().String(), nil
	})
	hop := egresstest.Serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, own.URL, http.StatusFound) })
	egresstest.RequireRefused(t, f.try(get(own.URL)).err, "address-not-allowed")
	egresstest.RequireRefused(t, f.try(get(hop.URL)).err, "address-not-allowed")
	assert.Zero(t, own.Count())
}

// redirector sends a request on to its "to" parameter, with the status in its "status" one.
func redirector(w http.ResponseWriter, r *http.Request) {
	to := strings.ReplaceAll(r.URL.Query().Get("to"), "ECHO", url.QueryEscape(r.Header.Get("X-Key")))
	if to == "" {
		egresstest.Say(w, r.Method, " ", r.Header.Get("X-Key"))
		return
	}
	status, _ := strconv.Atoi(r.URL.Query().Get("status"))
	w.Header().Set("Location", strings.ReplaceAll(to, "NAME", "getSecret"))
	w.WriteHeader(cmp.Or(status, http.StatusFound))
}

func TestRedirects(t *testing.T) {
	f := start(t)
	api, other := egresstest.Serve(t, redirector), egresstest.Serve(t, redirector)
	f.pin(api.URL, other.URL)
	via := func(status int, to string) string {
		return fmt.Sprintf("%s?status=%d&to=%s", api.URL, status, url.QueryEscape(to))
	}

	a := f.fetch(post(via(307, "/next?k=ECHO"), "data", "x-key", key))
	assert.Equal(t, "POST [REDACTED]", a.body)
	assert.Equal(t, "data", api.Last().Body)
	assert.Equal(t, api.URL+"/next?k=[REDACTED]", a.GetUrl())
	assert.True(t, a.GetRedirected())

	assert.Equal(t, "GET ", f.fetch(post(via(302, other.URL), "data", "x-key", key, "cookie", "c", "x-plain", "p")).body)
	assert.Empty(t, other.Last().Header.Get("Cookie")+other.Last().Body)
	assert.Equal(t, "p", other.Last().Header.Get("X-Plain"))

	reached := other.Count()
	egresstest.RequireRefused(t, f.try(get(via(302, other.URL+"?k=ECHO"), "x-key", key)).err, "redirect")
	egresstest.RequireRefused(t, f.try(post(via(307, other.URL), string(value.Of(key)), "content-type", "application/json")).err, "redirect")
	egresstest.RequireRefused(t, f.try(get(via(302, other.URL+`?k=NAME("/secrets/key")`))).err, "redirect")
	egresstest.RequireRefused(t, f.try(get(via(302, "ftp://ECHO"), "x-key", key)).err, "redirect")
	strict := get(via(302, other.URL))
	strict.Redirect = "error"
	egresstest.RequireRefused(t, f.try(strict).err, "redirect")
	assert.Equal(t, reached, other.Count())

	manual := get(via(302, "/next?k=ECHO"), "x-key", key)
	manual.Redirect = "manual"
	assert.Equal(t, "/next?k=[REDACTED]", f.fetch(manual).header("location"))

	loop := egresstest.Serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusFound) })
	egresstest.RequireError(t, f.try(get(loop.URL)).err, errs.LimitExceeded, "redirected")
	assert.Equal(t, 21, loop.Count())
}

func TestACompressedResponseIsDecodedAndScrubbed(t *testing.T) {
	f := start(t)
	long := strings.Repeat("filler ", 30_000)
	api := egresstest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		encoding := r.URL.Path[1:]
		w.Header().Set("Content-Encoding", encoding)
		var encoder io.WriteCloser
		switch encoding {
		case "deflate":
			encoder = zlib.NewWriter(w)
		case "br":
			encoder = brotli.NewWriter(w)
		case "zstd":
			encoder, _ = zstd.NewWriter(w)
		default:
			encoder = gzip.NewWriter(w)
		}
		egresstest.Say(encoder, long, marker, long)
		assert.NoError(t, encoder.Close())
	})
	f.pin(api.URL)
	for _, encoding := range []string{"gzip", "deflate", "br", "zstd"} {
		a := f.fetch(get(api.URL+"/"+encoding, "x-key", key))
		assert.True(t, a.body == long+"[REDACTED]"+long, encoding)
		assert.Empty(t, a.header("content-encoding")+a.header("content-length"))
	}
	egresstest.RequireRefused(t, f.try(get(api.URL+"/novel", "x-key", key)).err, "unknown-encoding")
	assert.Equal(t, "novel", f.fetch(get(api.URL+"/novel")).header("content-encoding"))
}

func TestServerSentEventsArriveOneByOne(t *testing.T) {
	f := start(t)
	chunks := make(chan string)
	api := egresstest.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		for chunk := range chunks {
			egresstest.Say(w, chunk)
			w.(http.Flusher).Flush()
		}
	})
	f.pin(api.URL)
	result, err := f.do(get(api.URL, "x-key", key))
	require.NoError(t, err)
	defer result.Response.Close()
	toSend := []string{"data: one\n\n", "data: " + marker[:9], marker[9:] + "\n\n"}
	var got []string
	// The server sends each chunk only once the one before has arrived.
	require.NoError(t, result.Response.Stream(func(part *egressv1.FetchResponse) error {
		got = append(got, string(part.GetBody()))
		if len(got) <= len(toSend) {
			chunks <- toSend[len(got)-1]
		} else if part.GetMore() {
			close(chunks)
		}
		return nil
	}))
	assert.Equal(t, []string{"", "data: one\n\n", "data: ", "[REDACTED]\n\n", ""}, got)
}

func TestARequestsBodyStreams(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	head := func() *egressv1.FetchRequest {
		h := post(api.URL, "one ")
		h.More = true
		return h
	}
	part := func(text string, more bool) *egressv1.FetchRequest {
		return &egressv1.FetchRequest{Body: []byte(text), More: more}
	}
	f.fetch(head(), part("two ", true), part("three", false))
	assert.Equal(t, "one two three", api.Last().Body)

	egresstest.RequireRefused(t, f.try(head(), part(key[:6], true), part(key[6:], false)).err, "bad-placeholder")
	egresstest.RequireError(t, f.try(head()).err, errs.BadRequest, "more")
	assert.Equal(t, 1, api.Count(), "a body that was cut short must not look whole")
}

func TestAFailingServerGivesAClearErrorWithNoSecret(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/garbage":
			conn, _, _ := w.(http.Hijacker).Hijack()
			egresstest.Say(conn, "HTTP/1.1 200 OK\r\nbad header ", marker, "\r\n\r\n")
			assert.NoError(t, conn.Close())
		case "/cut":
			w.Header().Set("Content-Length", "100")
			egresstest.Say(w, "start ", marker[:12])
		case "/stalls":
			w.(http.Flusher).Flush()
			fallthrough
		default:
			<-r.Context().Done()
		}
	})
	f.pin(api.URL)
	egresstest.RequireError(t, f.try(get(api.URL+"/garbage?k="+key)).err, errs.Unavailable, "[REDACTED]")
	cut := f.try(get(api.URL+"/cut", "x-key", key))
	egresstest.RequireError(t, cut.err, errs.Unavailable, "unexpected EOF")
	assert.Equal(t, "start ", cut.body)
	for _, path := range []string{"/silent", "/stalls"} {
		head := get(api.URL + path)
		head.TimeoutMs = 50
		egresstest.RequireError(t, f.try(head).err, errs.Timeout, "no progress for 50ms")
	}
	untrusted := httptest.NewUnstartedServer(http.HandlerFunc(egresstest.SayOK))
	untrusted.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	untrusted.StartTLS()
	defer untrusted.Close()
	egresstest.RequireError(t, f.try(get(untrusted.URL)).err, errs.Unavailable, "certificate")
}

func TestAWebSocketCarriesOneMessageALine(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refuses" {
			http.Error(w, strings.Repeat("x", 1020)+marker, http.StatusUnauthorized)
			return
		}
		conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"itx"}})
		for err == nil {
			var message []byte
			if _, message, err = conn.Read(r.Context()); string(message) == "bye" {
				_ = conn.Close(websocket.StatusNormalClosure, "")
			} else if err == nil {
				err = conn.Write(r.Context(), websocket.MessageText, fmt.Appendf(nil, "[%q,\n%q]", message, r.Header.Get("X-Key")))
			}
		}
	})
	f.pin(api.URL)
	head := get("ws"+strings.TrimPrefix(api.URL, "http"), "upgrade", "websocket", "x-key", key, "sec-websocket-protocol", "other, itx")
	head.More = true
	a := f.fetch(head, &egressv1.FetchRequest{Body: []byte("one\ntw"), More: true}, &egressv1.FetchRequest{Body: []byte("o\nbye\n")})
	assert.EqualValues(t, http.StatusSwitchingProtocols, a.GetStatus())
	assert.Equal(t, "itx", a.header("sec-websocket-protocol"))
	assert.Equal(t, `["one", "[REDACTED]"]`+"\n"+`["two", "[REDACTED]"]`+"\n", a.body)

	refused := f.fetch(get(api.URL+"/refuses", "upgrade", "websocket", "x-key", key))
	assert.EqualValues(t, http.StatusUnauthorized, refused.GetStatus())
	assert.Equal(t, strings.Repeat("x", 1020)+"[REDACTED]\n", refused.body)
}

func TestAWebhookIsSignedWithASecretThatWasMadeForIt(t *testing.T) {
	f := start(t)
	hook := egresstest.Serve(t, egresstest.SayOK)
	made, err := f.Secrets.CreateSigningSecret(t.Context(), &egressv1.CreateSigningSecretRequest{Url: hook.URL + "/in"})
	require.NoError(t, err)
	body := string(value.Of(key))
	delivery := func() *egressv1.FetchRequest {
		return post(hook.URL, body, "content-type", "application/json", "webhook-id", "msg_1", "webhook-timestamp", "17", "webhook-signature", placeholder.Signature(made.GetPath()))
	}
	f.fetch(delivery())

	signingKey, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(made.GetMaterial(), "whsec_"))
	require.NoError(t, err)
	mac := hmac.New(sha256.New, signingKey)
	egresstest.Say(mac, "msg_1.17."+body)
	assert.Equal(t, "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)), hook.Last().Header.Get("Webhook-Signature"))
	assert.Equal(t, body, hook.Last().Body)

	for range 2 {
		_, err := f.Secrets.DeleteSigningSecret(t.Context(), &egressv1.DeleteSigningSecretRequest{Path: made.GetPath()})
		require.NoError(t, err)
	}
	egresstest.RequireRefused(t, f.try(delivery()).err, "unknown-secret")
}

func TestRulesJudgeEachHop(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, redirector)
	f.pin(api.URL)
	require.NoError(t, f.trySetRules(`[
		{"key": "reads", "match": {"methods": ["get"], "pathPrefix": "/public/"}, "verdict": "allow"},
		{"key": "no-key", "match": {"secrets": ["/secrets/key"]}, "verdict": "deny"},
		{"key": "no-admin", "match": {"hosts": ["127.0.0.1"], "pathPrefix": "/admin"}, "verdict": "deny"}]`))
	f.fetch(get(api.URL+"/public/x", "x-key", key))
	for rule, heads := range map[string][]*egressv1.FetchRequest{
		"no-admin": {get(api.URL + "/admin/x"), get(api.URL + "/public/../admin"), get(api.URL + "?to=/admin")},
		"no-key": {
			post(api.URL+"/public/x", "", "x-key", key), get(api.URL+"/public/x", "x-key", key, "x-http-method-override", "DELETE"),
			get(api.URL + "/public/" + key + "/../../other"),
		},
	} {
		for _, head := range heads {
			err := f.try(head).err
			egresstest.RequireRefused(t, err, "denied")
			assert.Contains(t, err.Error(), rule)
		}
	}
	assert.Equal(t, 2, api.Count())

	egresstest.RequireError(t, f.trySetRules(`[{"key": "k", "match": {"secrets": ["stripe"]}, "verdict": "deny"}]`), errs.BadRequest, `"k"`, "/secrets/NAME")
	require.NoError(t, f.trySetRules(`[]`))
	f.fetch(get(api.URL + "/admin"))
}

func TestAHeldRequestIsReturnedWholeAndNotSent(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	require.NoError(t, f.trySetRules(`[{"key": "all", "match": {}, "verdict": "hold"}]`))
	head := post(api.URL, "\xff\x00")
	head.More = true
	result, err := f.do(head, &egressv1.FetchRequest{Body: []byte("\xfe")})
	require.NoError(t, err)
	assert.Equal(t, "all", result.Held.Rule.GetKey())
	egresstest.RequireError(t, f.try(post(api.URL, strings.Repeat("x", fetch.MaxHeldBytes+1))).err, errs.LimitExceeded, "1 MiB")
	egresstest.RequireRefused(t, f.try(get(api.URL, "upgrade", "websocket")).err, "cannot-hold")
	egresstest.RequireRefused(t, f.try(get(api.URL, "x", key)).err, "unknown-secret")
	assert.Zero(t, api.Count())

	result, err = f.Do(t.Context(), owner, fetch.RequestOf(result.Held.Call, result.Held.Options, false), &fetch.Approved{Call: result.Held.Call, Rule: result.Held.Rule.GetKey()})
	require.NoError(t, err)
	result.Response.Close()
	assert.Equal(t, "\xff\x00\xfe", api.Last().Body)
}

func TestARequestIsOneUseOfItsSecret(t *testing.T) {
	f := start(t)
	api := egresstest.Serve(t, egresstest.SayOK)
	f.pin(api.URL)
	f.fetch(get(api.URL, "x", key, "y", key))
	list, err := f.Secrets.List(t.Context(), owner, &egressv1.ListSecretsRequest{})
	require.NoError(t, err)
	assert.EqualValues(t, 1, list[0].GetUseCount())
}

func TestARequestWhoseDialFailsIsKnownNotToHaveBeenSent(t *testing.T) {
	f := startWith(t, "127.0.0.0/8", func(context.Context, netip.AddrPort) (bool, error) { return false, io.ErrClosedPipe })
	result, err := f.do(get(egresstest.Serve(t, egresstest.SayOK).URL))
	assert.Equal(t, errs.NotSent, errs.ReasonOf(err))
	assert.False(t, result.Sent)
}

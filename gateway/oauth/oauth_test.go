package oauth_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/gateway/door/doortest"
	"github.com/itx/itx/gateway/oauth"
)

func open() http.Handler {
	mux := http.NewServeMux()
	oauth.Handle(mux, door.Env{}, doortest.NoSessions{})
	return mux
}

func register(redirect string) *httptest.ResponseRecorder {
	return doortest.Do(open(), "POST http://itx.test/oauth/register", `{"client_name": "An\neditor", "redirect_uris": [`+strconv.Quote(redirect)+`]}`)
}

func TestOnlyARedirectThatKeepsTheCodeSafeIsRegistered(t *testing.T) {
	for _, uri := range []string{"https://app.example/back?x=1", "http://localhost:3000/", "http://[::1]/back", "cursor://editor/back", "com.example.app:/back"} {
		w := register(uri)
		assert.Equal(t, http.StatusCreated, w.Code, uri)
		assert.Equal(t, "An editor", gjson.Get(w.Body.String(), "client_name").Str)
	}
	for _, uri := range []string{"", "/back", "http://app.example/", "https://app.example/#x", "https://a@app.example/", "JavaScript://x/%0Aalert(1)", "data:text/html,x"} {
		assert.Equal(t, "invalid_redirect_uri", gjson.Get(register(uri).Body.String(), "error").Str, uri)
	}
}

func TestABadRequestIsShownAndNeverSentToTheClient(t *testing.T) {
	local := gjson.Get(register("http://127.0.0.1:1/back").Body.String(), "client_id").Str
	remote := gjson.Get(register("https://app.example/back").Body.String(), "client_id").Str
	authorize := func(changes url.Values) *httptest.ResponseRecorder {
		query := url.Values{
			"client_id": {local}, "redirect_uri": {"http://127.0.0.1:2/back"}, "response_type": {"code"}, "resource": {"http://itx.test/mcp/shop"},
			"code_challenge_method": {"S256"}, "code_challenge": {strings.Repeat("a", 43)},
		}
		maps.Copy(query, changes)
		return doortest.Do(open(), "GET http://itx.test/oauth/authorize?"+query.Encode(), "")
	}
	for _, good := range []url.Values{nil, {"client_id": {"https://app.example/client.json"}}, {"scope": {oauth.LoginScope}, "resource": nil}} {
		assert.Contains(t, authorize(good).Header().Get("Location"), "http://itx.test/#authorize=", good)
	}
	for _, bad := range []url.Values{
		{"client_id": {"unknown"}},
		{"client_id": {"http://app.example/client.json"}},
		{"client_id": {"https://app.example"}},
		{"redirect_uri": {"http://127.0.0.1:2/other"}},
		{"redirect_uri": {"https://127.0.0.1:2/back"}},
		{"client_id": {remote}, "redirect_uri": {"https://app.example:8443/back"}},
		{"response_type": {"token"}},
		{"code_challenge_method": {"plain"}},
		{"code_challenge": nil},
		{"resource": nil},
		{"resource": {"http://itx.test"}},
		{"resource": {"http://other.test/mcp/shop"}},
		{"resource": {"http://itx.test/mcp/a", "http://itx.test/mcp/b"}},
		{"scope": {oauth.LoginScope}},
		{"scope": {oauth.LoginScope}, "resource": nil, "client_id": {remote}, "redirect_uri": {"https://app.example/back"}},
	} {
		w := authorize(bad)
		assert.Equal(t, http.StatusBadRequest, w.Code, bad)
		assert.Empty(t, w.Header().Get("Location"))
	}
}

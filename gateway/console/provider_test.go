package console

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/gateway/door/doortest"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

// vouched records whom the provider has vouched for.
type vouched struct {
	registryv1.KeyringServiceClient
	who *registryv1.SignInPersonRequest
}

func (v *vouched) SignInPerson(_ context.Context, r *registryv1.SignInPersonRequest, _ ...grpc.CallOption) (*registryv1.SignInPersonResponse, error) {
	v.who = r
	return &registryv1.SignInPersonResponse{Code: "link"}, nil
}

// A visit is what a provider does with one sign-in.
type visit struct {
	claims, userInfo map[string]any
	query            url.Values
	key              *ecdsa.PrivateKey
}

func TestASignInNeedsAllOfTheProvidersWord(t *testing.T) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	otherKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	var now atomic.Pointer[visit]
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		issuer := "http://" + r.Host
		var reply any
		switch r.URL.Path {
		case "/keys":
			reply = jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public()}}}
		case "/me":
			reply = now.Load().userInfo
		case "/token":
			signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: now.Load().key}, nil)
			signed, _ := jwt.Signed(signer).Claims(now.Load().claims).Serialize()
			reply = map[string]string{"access_token": "a", "token_type": "Bearer", "id_token": signed}
		default:
			reply = map[string]any{
				"issuer": issuer, "authorization_endpoint": issuer + "/auth", "token_endpoint": issuer + "/token", "jwks_uri": issuer + "/keys",
				"userinfo_endpoint": issuer + "/me", "id_token_signing_alg_values_supported": []string{"ES256"},
			}
		}
		door.WriteJSON(w, http.StatusOK, reply)
	}))
	defer provider.Close()
	sessions, _ := open(t)
	mux := http.NewServeMux()
	HandleProvider(mux, sessions, OIDC{Issuer: provider.URL, ClientID: "itx"}, slog.New(slog.DiscardHandler))

	for says, change := range map[string]func(v *visit){
		"":                     func(*visit) {},
		"is verified":          func(v *visit) { v.claims["email_verified"] = false },
		"does not say":         func(v *visit) { delete(v.claims, "email_verified") },
		"different provider":   func(v *visit) { v.claims["iss"] = "https://other.example" },
		"another issuer":       func(v *visit) { v.query.Set("iss", "https://other.example") },
		"audience":             func(v *visit) { v.claims["aud"] = "other" },
		"nonce":                func(v *visit) { v.claims["nonce"] = "other" },
		"state":                func(v *visit) { v.query.Set("state", "OTHER") },
		"expired":              func(v *visit) { v.claims["exp"] = 1 },
		"signature":            func(v *visit) { v.key = otherKey },
		"someone else":         func(v *visit) { v.userInfo["sub"] = "2" },
		"refused: &lt;b&gt;no": func(v *visit) { v.query.Set("error", "<b>no") },
	} {
		registry := new(vouched)
		sessions.keyrings = registry
		started := doortest.Do(mux, "GET http://localhost/console/oidc/start?project=shop", "")
		sent, err := url.Parse(started.Header().Get("Location"))
		require.NoError(t, err)
		v := &visit{
			key: key, query: url.Values{"code": {"c"}, "state": sent.Query()["state"]}, userInfo: map[string]any{"sub": "1", "groups": "staff"},
			claims: map[string]any{
				"iss": provider.URL, "aud": "itx", "sub": "1", "exp": time.Now().Add(time.Hour).Unix(), "nonce": sent.Query().Get("nonce"),
				"email": "ada@example.com", "email_verified": true,
			},
		}
		change(v)
		now.Store(v)
		cookie, _, _ := strings.Cut(started.Header().Get("Set-Cookie"), ";")
		w := doortest.Do(mux, "GET http://localhost"+CallbackPath+"?"+v.query.Encode(), "", "Cookie: "+cookie)
		if says == "" {
			assert.Equal(t, "http://localhost/#sign-in=link", w.Header().Get("Location"), w.Body.String())
			assert.EqualExportedValues(t, &registryv1.SignInPersonRequest{Email: "ada@example.com", Groups: []string{"staff"}, Prefer: "shop"}, registry.who)
			continue
		}
		assert.Equal(t, http.StatusUnauthorized, w.Code, says)
		assert.Contains(t, w.Body.String(), says)
		assert.Nil(t, registry.who, says)
	}
}

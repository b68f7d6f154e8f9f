package console

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/gateway/door/doortest"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// authority trades the code "code" for the session "session", and records the sessions that are closed.
type authority struct {
	registryv1.AuthorityServiceClient
	closed []string
}

func (*authority) OpenSession(_ context.Context, r *registryv1.OpenSessionRequest, _ ...grpc.CallOption) (*registryv1.OpenSessionResponse, error) {
	if r.GetToken() != "code" {
		return nil, errs.Unauthenticated.Errorf("unknown code")
	}
	return &registryv1.OpenSessionResponse{Token: "session", Key: "-key", ExpiresAt: timestamppb.New(time.Now().Add(time.Hour))}, nil
}

func (a *authority) CloseSession(_ context.Context, r *registryv1.CloseSessionRequest, _ ...grpc.CallOption) (*registryv1.CloseSessionResponse, error) {
	a.closed = append(a.closed, r.GetToken())
	return new(registryv1.CloseSessionResponse), nil
}

func open(t *testing.T) (*Sessions, *authority) {
	sessions, err := NewSessions(nil, "https://ITX.test:443/")
	require.NoError(t, err)
	a := new(authority)
	sessions.authority = a
	return sessions, a
}

const (
	sameOrigin = "Sec-Fetch-Site: same-origin"
	withKey    = "Itx-Session-Key: -key"
)

func TestThePublicURLMustBeOne(t *testing.T) {
	for _, text := range []string{"itx.test", "ftp://itx.test", "https://"} {
		_, err := NewSessions(nil, text)
		assert.ErrorContains(t, err, "--public-url", text)
	}
}

func TestSigningInAndOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sessions, a := open(t)
		in, out := door.Handler(sessions.SignIn), door.Handler(sessions.SignOut)
		w := doortest.Do(in, "POST http://localhost:7410/", `{"token":"code"}`, sameOrigin, withKey, "Cookie: itx-session-7410=old")
		assert.JSONEq(t, `{"key": "-key"}`, w.Body.String())
		assert.Equal(t, "itx-session-7410=session; Path=/; Max-Age=3600; HttpOnly; SameSite=Strict", w.Header().Get("Set-Cookie"))
		w = doortest.Do(out, "DELETE http://itx.test/", "", sameOrigin, withKey, "Cookie: __Host-itx-session=session")
		assert.Equal(t, "__Host-itx-session=; Path=/; Max-Age=0; HttpOnly; Secure; SameSite=Strict", w.Header().Get("Set-Cookie"))

		assert.Equal(t, http.StatusUnauthorized, doortest.Do(in, "POST http://itx.test/", `{"token":"used"}`, sameOrigin, "Cookie: __Host-itx-session=kept").Code)
		assert.Equal(t, http.StatusForbidden, doortest.Do(in, "POST http://itx.test/", `{"token":"code"}`, "Sec-Fetch-Site: cross-site").Code)
		assert.Equal(t, http.StatusForbidden, doortest.Do(out, "DELETE http://itx.test/", "", "Cookie: __Host-itx-session=kept").Code)
		assert.Equal(t, []string{"old-key", "session-key"}, a.closed)
	})
}

func TestTheCookieCountsOnlyForTheConsolesOwnPages(t *testing.T) {
	sessions, _ := open(t)
	const cookies = "Cookie: itx-session-7410=local; __Host-itx-session=public"
	for _, c := range []struct {
		host    string
		headers []string
		want    string // or the reason of the refusal
	}{
		{"localhost:7410", []string{sameOrigin}, "Bearer local-key"},
		{"192.0.2.1:7410", []string{"Referer: http://192.0.2.1:7410/"}, "Bearer local-key"},
		{"itx.test", []string{"Origin: https://itx.test"}, "Bearer public-key"},
		{"127.0.0.1:7410", []string{"Origin: https://itx.test"}, "Bearer public-key"},
		{"localhost:7410", []string{sameOrigin, "Cookie: itx-session-7410=planted"}, "Bearer "},
		{"localhost:7410", nil, "foreign-origin"},
		{"localhost:7410", []string{"Sec-Fetch-Site: same-site", "Origin: http://localhost:7410"}, "foreign-origin"},
		{"localhost:7410", []string{"Origin: http://localhost:74100"}, "foreign-origin"},
		{"itx.test", []string{"Origin: https://itx.test.other.test"}, "foreign-origin"},
		{"shop.localhost:7410", []string{sameOrigin}, "foreign-host"},
	} {
		r := doortest.Request("GET http://"+c.host+"/v1/caller", "", append(c.headers, cookies, withKey)...)
		got, err := sessions.Authorization(httptest.NewRecorder(), r, "")
		assert.Equal(t, c.want, got+string(errs.ReasonOf(err)), c)

		got, err = sessions.Authorization(httptest.NewRecorder(), r, "Bearer own")
		require.NoError(t, err)
		assert.Equal(t, "Bearer own", got)
	}
}

func TestThePagesBundleAndKeepToTheConsolesHosts(t *testing.T) {
	sessions, _ := open(t)
	pages := Pages(sessions, slog.New(slog.NewTextHandler(t.Output(), nil)))
	for _, path := range []string{"/", "/console/main.js", "/console/main.css", "/console/icon.svg"} {
		w := doortest.Do(pages, "GET http://localhost"+path, "")
		require.Equal(t, http.StatusOK, w.Code, path)
		assert.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")
		assert.Equal(t, http.StatusNotModified, doortest.Do(pages, "GET http://localhost"+path, "", "If-None-Match: "+w.Header().Get("ETag")).Code)
	}
	assert.Equal(t, http.StatusNotFound, doortest.Do(pages, "GET http://localhost/console/src/main.ts", "").Code)
	assert.Equal(t, http.StatusForbidden, doortest.Do(pages, "GET http://other.test/", "").Code)
}

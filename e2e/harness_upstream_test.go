package e2e

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
)

// An upstream is a server outside itx that keeps the requests that reach it.
type upstream struct {
	*httptest.Server
	mu       sync.Mutex
	requests []*http.Request
}

func newUpstream(t *testing.T, handle http.HandlerFunc) *upstream {
	u := unstartedUpstream(t, handle)
	u.Start()
	return u
}

func unstartedUpstream(t *testing.T, handle http.HandlerFunc) *upstream {
	u := new(upstream)
	u.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		u.mu.Lock()
		u.requests = append(u.requests, r.Clone(r.Context()))
		u.mu.Unlock()
		handle(w, r)
	}))
	t.Cleanup(func() {
		u.CloseClientConnections()
		u.Close()
	})
	return u
}

// unreachedServer returns the URL of a server that fails the test if a request reaches it.
func unreachedServer(t *testing.T) string {
	return newUpstream(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s %s was sent", r.Method, r.URL) }).URL
}

// received returns one header of each request so far.
func (u *upstream) received(header string) (texts []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, r := range u.requests {
		texts = append(texts, r.Header.Get(header))
	}
	return texts
}

func echoAuthorization(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Echo", r.Header.Get("Authorization"))
	_, _ = io.WriteString(w, r.Header.Get("Authorization"))
}

// trustVariable returns the environment variable that makes a deployment trust a TLS server.
func trustVariable(t *testing.T, server *httptest.Server) string {
	t.Helper()
	return "SSL_CERT_FILE=" + tempFile(t, "roots.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

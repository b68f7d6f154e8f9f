// Package egresstest has what the tests of egress share: a server that records requests, and checks of errors.
package egresstest

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
)

// Marker is the material of a secret, which must appear nowhere else.
const Marker = "sk_live_M4rk3r/+9zQ"

// RequireError requires an error with a code and some words, and without the [Marker].
func RequireError(t *testing.T, err error, code errs.Code, words ...string) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, code, errs.From(err).Code, "%v", err)
	require.NotContains(t, string(errs.From(err).JSON()), Marker)
	for _, word := range words {
		require.Contains(t, err.Error(), word)
	}
}

// RequireRefused requires FORBIDDEN with a reason.
func RequireRefused(t *testing.T, err error, reason string) {
	t.Helper()
	RequireError(t, err, errs.Forbidden)
	require.EqualValues(t, reason, errs.ReasonOf(err), "%v", err)
}

// A Server keeps the requests that reach it.
type Server struct {
	*httptest.Server
	mu   sync.Mutex
	seen []Seen
}

// Seen is a request that reached a [Server], with its whole body.
type Seen struct {
	*http.Request
	Body string
}

// Serve starts a server on loopback, which stops when the test ends.
func Serve(t *testing.T, handle http.HandlerFunc) *Server {
	s := new(Server)
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		s.mu.Lock()
		s.seen = append(s.seen, Seen{r.Clone(r.Context()), string(body)})
		s.mu.Unlock()
		r.Body = io.NopCloser(bytes.NewReader(body))
		handle(w, r)
	}))
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

// Say writes a response's body.
func Say(w io.Writer, parts ...any) { _, _ = fmt.Fprint(w, parts...) }

// SayOK answers "ok".
func SayOK(w http.ResponseWriter, _ *http.Request) { Say(w, "ok") }

// EchoAuthorization answers with the request's Authorization header.
func EchoAuthorization(w http.ResponseWriter, r *http.Request) { Say(w, r.Header.Get("Authorization")) }

// Count returns the number of requests so far.
func (s *Server) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seen)
}

// Last returns the latest request.
func (s *Server) Last() Seen {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen[len(s.seen)-1]
}

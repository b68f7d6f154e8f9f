// Package git is the door at /git/{ref}/{repo}: git's smart HTTP protocol. The registry reads the packs.
package git

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/itx/itx/gateway/door"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
)

const (
	// drainTime is how long the rest of a push that is too large is read for. Git reads no reply until it has sent all.
	drainTime = time.Minute
	// maxGzippedBytes bounds a body that comes compressed. Git compresses only requests that are small.
	maxGzippedBytes = 2 << 20
)

type server struct{ door.Env }

// New returns the door.
func New(env door.Env) http.Handler { return server{env} }

func (s server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if err := s.exchange(w, r); err != nil {
		// Git shows an error only if it is plain text.
		visible := errs.From(err)
		if visible.Code == errs.Unauthenticated {
			w.Header().Set("WWW-Authenticate", `Basic realm="itx"`)
		}
		http.Error(w, fmt.Sprintf("%s: %s", visible.Code, visible.Message), visible.Code.HTTPStatus())
	}
}

// authorizationOf returns the Authorization header as other doors have it. With Basic, the token is the password,
// or else the user.
func authorizationOf(r *http.Request) string {
	if user, password, basic := r.BasicAuth(); basic {
		return "Bearer " + cmp.Or(password, user)
	}
	return r.Header.Get("Authorization")
}

func requestOf(r *http.Request) (*registryv1.ExchangeRequest, error) {
	request := &registryv1.ExchangeRequest{
		Ref: r.PathValue("ref"), Repo: strings.TrimSuffix(r.PathValue("repo"), ".git"), Service: r.PathValue("rest"),
		Version2: slices.Contains(strings.Split(r.Header.Get("Git-Protocol"), ":"), "version=2"), FromUrl: true,
	}
	if r.Method == http.MethodGet && request.GetService() == "info/refs" {
		request.Advertise, request.Service = true, r.URL.Query().Get("service")
	}
	if !slices.Contains([]string{"git-upload-pack", "git-receive-pack"}, request.GetService()) || !request.GetAdvertise() && r.Method != http.MethodPost {
		return nil, errs.NotFound.Errorf("this address is for git's smart HTTP protocol; give /git/PROJECT/SLUG.git to git clone")
	}
	// A page of another origin cannot send this type, so it cannot use a password that a browser has kept.
	if wanted := "application/x-" + request.GetService() + "-request"; !request.GetAdvertise() && r.Header.Get("Content-Type") != wanted {
		return nil, errs.BadRequest.Errorf("the Content-Type must be %s", wanted)
	}
	return request, nil
}

func isGzipped(r *http.Request) bool { return r.Header.Get("Content-Encoding") == "gzip" }

// readBody reads at most one byte past the limit. The registry refuses such a body, in words that git shows.
func readBody(w http.ResponseWriter, r *http.Request) (body []byte, err error) {
	defer door.LimitReadTime(w, door.UploadTime)()
	from, gzipped := io.LimitReader(r.Body, limits.MessageBytes+1), isGzipped(r)
	if gzipped {
		from, err = gzip.NewReader(from)
		from = io.LimitReader(from, maxGzippedBytes+1)
	}
	if err == nil {
		body, err = io.ReadAll(from)
	}
	switch {
	case err != nil:
		return nil, errs.BadRequest.Errorf("the request's body is malformed or was cut short; send it again")
	case gzipped && len(body) > maxGzippedBytes:
		return nil, errs.LimitExceeded.Errorf("a compressed request may expand to %d MiB; send it uncompressed", maxGzippedBytes>>20)
	}
	return body, nil
}

func (s server) exchange(w http.ResponseWriter, r *http.Request) error {
	request, err := requestOf(r)
	if err != nil {
		return err
	}
	authorization := authorizationOf(r)
	if authorization == "" {
		return errs.Unauthenticated.Errorf("give an itx token as the password, with any user name")
	}
	ctx, cancel := context.WithCancel(door.CallContext(r, authorization))
	defer cancel()
	size := r.ContentLength
	if isGzipped(r) {
		size = maxGzippedBytes
	}
	done, err := s.Budget.Reserve(ctx, size, limits.MessageBytes, s.Budget.Caller(ctx))
	defer done()
	if err == nil {
		request.Body, err = readBody(w, r)
	}
	if err != nil {
		return err
	}
	replies, err := registryv1.NewGitServiceClient(s.Conn).Exchange(ctx, request)
	if err != nil {
		return err
	}
	reply, err := replies.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if len(request.GetBody()) > limits.MessageBytes {
		door.LimitReadTime(w, drainTime)
		_, _ = io.Copy(io.Discard, r.Body) // If it fails, so does the reply.
	}
	kind := "result"
	if request.GetAdvertise() {
		kind = "advertisement"
	}
	w.Header().Set("Content-Type", "application/x-"+request.GetService()+"-"+kind)
	for err == nil {
		if _, err = w.Write(reply.GetData()); err == nil { //nolint:gosec // It has git's type, and is not sniffed.
			reply, err = replies.Recv()
		}
	}
	if !errors.Is(err, io.EOF) {
		panic(http.ErrAbortHandler) // The reply must not look whole.
	}
	return nil
}

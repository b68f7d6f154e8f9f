package git_test

import (
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/gateway/door/doortest"
	"github.com/itx/itx/gateway/git"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

// repos answers with one part, and then fails with err.
type repos struct {
	registryv1.UnimplementedGitServiceServer
	got *registryv1.ExchangeRequest
	err error
}

func (r *repos) Exchange(request *registryv1.ExchangeRequest, stream registryv1.GitService_ExchangeServer) error {
	r.got = request
	return cmp.Or(stream.Send(&registryv1.ExchangeResponse{Data: []byte("0000")}), r.err)
}

func open(t *testing.T) (*repos, http.Handler) {
	r := new(repos)
	env, _ := doortest.Env(t, rpc.Service{Desc: &registryv1.GitService_ServiceDesc, Impl: r})
	return r, doortest.Mount("/git/{ref}/{repo}/{rest...}", git.New(env))
}

const (
	refs      = "GET /git/p/site.git/info/refs?service=git-upload-pack"
	fetch     = "POST /git/p/site.git/git-upload-pack"
	fetchType = "Content-Type: application/x-git-upload-pack-request"
)

func basic(userAndPassword string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(userAndPassword))
}

func TestTheTokenIsThePasswordTheUserOrABearer(t *testing.T) {
	r, handler := open(t)
	for _, header := range []string{doortest.Bearer, basic("any:" + doortest.Token), basic(doortest.Token + ":")} {
		w := doortest.Do(handler, refs, "", header, "Git-Protocol: other:version=2")
		assert.Equal(t, "0000", w.Body.String(), header)
		assert.Equal(t, "application/x-git-upload-pack-advertisement", w.Header().Get("Content-Type"))
	}
	assert.Equal(t, []any{"p", "site", true, true}, []any{r.got.GetRef(), r.got.GetRepo(), r.got.GetAdvertise(), r.got.GetVersion2()})

	for _, headers := range [][]string{nil, {basic(doortest.Token + ":bad")}} {
		w := doortest.Do(handler, refs, "", headers...)
		assert.Equal(t, `Basic realm="itx"`, w.Header().Get("WWW-Authenticate"))
		assert.Regexp(t, "^UNAUTHENTICATED: ", w.Body.String())
	}
}

func TestOnlyTheSmartProtocolIsServed(t *testing.T) {
	r, handler := open(t)
	for line, status := range map[string]int{"GET /git/p/site.git/info/refs": 404, "GET /git/p/site.git/HEAD": 404, "GET /git/p/site.git/git-upload-pack": 404, fetch: 400} {
		assert.Equal(t, status, doortest.Do(handler, line, "", doortest.Bearer, "Content-Type: text/plain").Code, line)
	}
	assert.Nil(t, r.got)
}

func TestACompressedBodyExpandsWithinALimit(t *testing.T) {
	r, handler := open(t)
	send := func(body string) string {
		return doortest.Do(handler, fetch, body, doortest.Bearer, fetchType, "Content-Encoding: gzip").Body.String()
	}
	zeros := func(n int) string {
		var b strings.Builder
		w := gzip.NewWriter(&b)
		_, err := w.Write(make([]byte, n))
		require.NoError(t, errors.Join(err, w.Close()))
		return b.String()
	}
	assert.Equal(t, "0000", send(zeros(2<<20)))
	assert.Len(t, r.got.GetBody(), 2<<20)
	assert.Contains(t, send(zeros(2<<20+1)), "LIMIT_EXCEEDED")
	assert.Contains(t, send("not gzip"), "malformed")
}

func TestAReplyThatBreaksOffIsAborted(t *testing.T) {
	r, handler := open(t)
	r.err = errs.Unavailable.Errorf("moved")
	assert.PanicsWithValue(t, http.ErrAbortHandler, func() { doortest.Do(handler, fetch, "", doortest.Bearer, fetchType) })
}

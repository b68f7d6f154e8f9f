package hooks_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/gateway/door/doortest"
	"github.com/itx/itx/gateway/hooks"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/rpc"
)

type inlet struct {
	agentsv1.UnimplementedInletServiceServer
	got *agentsv1.HookRequest
}

func (i *inlet) Hook(_ context.Context, r *agentsv1.HookRequest) (*agentsv1.HookResponse, error) {
	i.got = r
	return &agentsv1.HookResponse{Body: "<b>challenge</b>"}, nil
}

func open(t *testing.T) (*inlet, http.Handler) {
	i := new(inlet)
	env, _ := doortest.Env(t, rpc.Service{Desc: &agentsv1.InletService_ServiceDesc, Impl: i, Internal: true})
	return i, doortest.Mount("/hooks/{project}/{kind}/{connection}", hooks.New(env.Conn))
}

func TestAHookGetsTheExactBodyAndNoCredentials(t *testing.T) {
	i, handler := open(t)
	w := doortest.Do(handler, "POST /hooks/p/slack/c%ff", "\uFEFFa\xff", doortest.Bearer, "Cookie: a=b", "X-Signature: s")
	assert.Equal(t, []any{"p", "slack", "c?", "\uFEFFa\xff"}, []any{i.got.GetProject(), i.got.GetKind(), i.got.GetConnection(), string(i.got.GetBody())})
	require.Len(t, i.got.GetHeaders(), 1)
	assert.Equal(t, "X-Signature", i.got.GetHeaders()[0].GetName())
	assert.Equal(t, "<b>challenge</b>", w.Body.String())
	assert.Equal(t, "text/plain; charset=utf-8", w.Header().Get("Content-Type"))
}

func TestAHookHasALimit(t *testing.T) {
	i, handler := open(t)
	w, r := httptest.NewRecorder(), doortest.Request("POST /hooks/p/email/c", "")
	r.ContentLength = 25<<20 + 1
	handler.ServeHTTP(w, r)
	assert.Contains(t, w.Body.String(), "25 MiB")
	assert.Nil(t, i.got)
}

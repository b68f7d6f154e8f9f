package capability

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/value"
)

func TestSplitRefReadsBothSpellings(t *testing.T) {
	isRef := func(segment string) bool { return strings.HasPrefix(segment, "/") }
	for path, want := range map[string]string{"get x ask": "x: ask", "/x stream append": "/x: stream append", "get x": "x: ", "get": "", "list": "", "": ""} {
		ref, rest, ok := SplitRef(strings.Fields(path), isRef)
		if assert.Equal(t, want != "", ok, path) && ok {
			assert.Equal(t, want, ref+": "+strings.Join(rest, " "))
		}
	}
}

func TestBindWaitAsksForTheOffsetOfItsTarget(t *testing.T) {
	var asked *agentsv1.SnapshotRequest
	method := BindWait(func(_ context.Context, request *agentsv1.SnapshotRequest, _ ...grpc.CallOption) (*agentsv1.SnapshotResponse, error) {
		asked = request
		return new(agentsv1.SnapshotResponse), nil
	})
	_, err := method(t.Context(), Target{Ref: "p", Path: "/agents/x"}, []value.Value{`{"offset":9007199254740993}`})
	require.NoError(t, err)
	assert.Equal(t, []any{"p", "/agents/x", int64(9007199254740993)}, []any{asked.GetNamespace(), asked.GetPath(), asked.GetOffset()})
}

package registry_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

func TestOnlyRunOnceMarksCallsAsAnAgents(t *testing.T) {
	f := startRuns(t)
	f.methods["marks"] = func(ctx context.Context, _ capability.Target, _ []value.Value) (value.Value, error) {
		return value.Of([]bool{auth.From(ctx).GetAgentRun(), auth.From(ctx).GetAgentWaits()}), nil
	}
	const direct = `async (itx) => itx.test.marks()`
	f.methods["nest"] = func(ctx context.Context, _ capability.Target, _ []value.Value) (value.Value, error) {
		reply, err := f.Run(ctx, &registryv1.RunRequest{Ref: f.root, Code: direct})
		return value.Value(reply.GetResult()), err
	}
	for code, marks := range map[string]string{direct: "[true,true]", `async (itx) => itx.test.nest()`: "[false,true]"} {
		once := must(f.authority.RunOnce(t.Context(), &registryv1.RunOnceRequest{Context: f.root, ExecutionId: marks, Code: code}))(t)
		assert.Equal(t, marks, once.GetRun().GetResult(), once.GetRun().GetError())
		assert.Equal(t, "[false,false]", must(f.Run(f.confined, &registryv1.RunRequest{Ref: f.root, Code: code}))(t).GetResult())
	}
}

func TestARunThatFailedOnAnApprovalSaysSoAfterARestartToo(t *testing.T) {
	f := startRuns(t)
	f.methods["held"] = func(context.Context, capability.Target, []value.Value) (value.Value, error) {
		return "", errs.Unavailable.Errorf("the wait was lost").With("approvalId", "apr_1")
	}
	cases := []struct {
		code       string
		onApproval bool
	}{
		{`async (itx) => itx.test.held()`, true},
		{`async (itx) => itx.test.held().catch((e) => { e.details.more = "x".repeat(300000); throw e })`, true}, // Too long to journal.
		{`async (itx) => itx.test.held().catch(() => { throw new Error("other") })`, false},
	}
	check := func() {
		for i, c := range cases {
			reply := must(f.authority.RunOnce(t.Context(), &registryv1.RunOnceRequest{Context: f.root, ExecutionId: fmt.Sprint(i), Code: c.code}))(t)
			require.NotEmpty(t, reply.GetRun().GetError())
			assert.Equal(t, c.onApproval, reply.GetFailedOnApproval(), c.code)
		}
	}
	check()
	f.restart()
	check()
}

package scripts

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/agent/agenttest"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/streams/streamstest"
)

// services stands in for the registry and egress. Each run ends as run says, and has asked for the approvals.
type services struct {
	registryv1.AuthorityServiceClient
	egressv1.EgressServiceClient
	run              *registryv1.GetRunResponse
	approvals        []*egressv1.Approval
	failedOnApproval bool
}

func (s *services) RunOnce(context.Context, *registryv1.RunOnceRequest, ...grpc.CallOption) (*registryv1.RunOnceResponse, error) {
	return &registryv1.RunOnceResponse{Run: s.run, FailedOnApproval: s.failedOnApproval}, nil
}

func (s *services) ListApprovals(_ context.Context, request *egressv1.ListApprovalsRequest, _ ...grpc.CallOption) (*egressv1.ListApprovalsResponse, error) {
	page := slices.DeleteFunc(slices.Clone(s.approvals), func(a *egressv1.Approval) bool { return a.GetId() <= request.GetAfter() })
	return &egressv1.ListApprovalsResponse{Approvals: page}, nil
}

func (s *services) GetApproval(context.Context, *egressv1.GetApprovalRequest, ...grpc.CallOption) (*egressv1.GetApprovalResponse, error) {
	return &egressv1.GetApprovalResponse{Approval: s.approvals[0]}, nil
}

// runFirst has a model make two calls, and runs the first.
func runFirst(t *testing.T, s *services) (*Runner, *agent.Agent) {
	replica := agenttest.Start(t, streamstest.Start(t))
	r := &Runner{Agents: replica.Set, Authority: s, Egress: s, Journal: replica.Journal}
	a := replica.Agent(t, "/agents/a", "{}")
	require.NoError(t, a.Record(t.Context(), processor.Event(journal.RequestCompleted, &agentsv1.LlmRequestCompleted{Calls: []*agentsv1.ToolCall{
		{Id: "1", Name: model.ToolName, Code: "one", ExecutionId: "run_1"}, {Id: "2", Name: model.ToolName, Code: "two", ExecutionId: "run_2"},
	}})))
	require.NoError(t, r.Run(t.Context(), a, a.State()))
	return r, a
}

var interruption = string(errs.Unavailable.Errorf("stopped").Because(errs.Interrupted).JSON())

func TestTheModelIsToldHowARunEnded(t *testing.T) {
	logs := []*registryv1.Log{{Level: "warn", Message: "careful"}}
	for _, c := range []struct {
		run       *registryv1.GetRunResponse
		told      string
		callsLeft int
	}{
		{&registryv1.GetRunResponse{Result: `{"n":1}`, Logs: logs}, "{\"n\":1}\n\nLogs:\n[warn] careful", 1},
		{&registryv1.GetRunResponse{Error: string(errs.NotFound.Errorf("no").JSON()), Logs: logs}, "NOT_FOUND: no\n\nLogs:\n[warn] careful", 1},
		{&registryv1.GetRunResponse{Error: interruption}, "UNAVAILABLE: stopped. It will not be run again.", 0},
		{nil, "The script was not run, because you were interrupted first.", 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, a := runFirst(t, &services{run: c.run})
			assert.Equal(t, c.told, a.State().GetHistory()[1].GetText())
			assert.Len(t, a.State().GetCalls(), c.callsLeft, c.told)
		})
	}
}

func TestAnApprovalThatOutlastsItsRunIsReportedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		approval := &egressv1.Approval{Id: "apr_f", State: "pending", RequestedBy: &streamsv1.Source{ExecutionId: "run_1"}}
		r, a := runFirst(t, &services{run: &registryv1.GetRunResponse{Error: interruption}, approvals: []*egressv1.Approval{approval}})
		require.NoError(t, r.CheckApproval(t.Context(), a, "apr_f"))
		assert.Equal(t, []string{"apr_f"}, a.State().GetAwaits())
		assert.False(t, journal.Working(a.State()))

		approval.State = "expired"
		for range 2 {
			require.NoError(t, r.ApprovalsSettled(t.Context(), agenttest.Project, []*streamsv1.Event{{Type: approvalSettled, Payload: `{"id":"apr_f"}`}}))
		}
		require.Len(t, a.State().GetInbox(), 1)
		assert.Equal(t, "The approval apr_f expired, and its call was not made.", a.State().GetInbox()[0].GetMessage().GetText())
	})
}

func TestTheAgentWaitsForAnOpenApprovalOnlyIfTheRunFailedOnOne(t *testing.T) {
	for _, onApproval := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			_, a := runFirst(t, &services{
				run: &registryv1.GetRunResponse{Error: string(errs.LimitExceeded.Errorf("no").JSON())}, failedOnApproval: onApproval,
				approvals: []*egressv1.Approval{{Id: "apr_f", State: "pending", RequestedBy: &streamsv1.Source{ExecutionId: "run_1"}}},
			})
			assert.Equal(t, onApproval, slices.Contains(a.State().GetAwaits(), "apr_f"))
		})
	}
}

package capability

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/errs"
)

// holds answers each AwaitOutcome with the next of its replies.
type holds struct {
	egressv1.HoldServiceClient
	replies []reply
}

type reply struct {
	grpc.ClientStream
	part *egressv1.AwaitResponse
	err  error
}

func (r reply) Recv() (*egressv1.AwaitResponse, error) { return r.part, r.err }

func (h *holds) AwaitOutcome(context.Context, *egressv1.AwaitRequest, ...grpc.CallOption) (egressv1.HoldService_AwaitOutcomeClient, error) {
	next := h.replies[0]
	h.replies = h.replies[1:]
	return next, nil
}

func TestAwaitRetriesALostWaitAndNotAFailedCall(t *testing.T) {
	lost, failed, rejected := errs.Unavailable.Errorf("lost"), errs.Unavailable.Errorf("the tool is down"), errs.Forbidden.Errorf("rejected")
	noMethod := errs.NotFound.Errorf("there is no method AwaitOutcome")
	for name, c := range map[string]struct {
		first, want error
		replies     []reply
	}{
		"rejected":        {first: rejected, want: rejected.With("approvalId", "apr_1")},
		"lost twice":      {first: lost, replies: []reply{{err: lost}, {part: &egressv1.AwaitResponse{Result: "1"}}}},
		"an older egress": {first: lost, want: noMethod.With("approvalId", "apr_1"), replies: []reply{{err: noMethod}}},
		"the call failed": {first: failed, want: failed.With("approvalId", "apr_1"), replies: []reply{{part: &egressv1.AwaitResponse{Error: string(failed.JSON())}}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := &holds{replies: c.replies}
			err := Await(t.Context(), h, "apr_1", c.first, func(stream egressv1.HoldService_AwaitOutcomeClient) error {
				_, err := stream.Recv()
				return err
			})
			assert.Equal(t, c.want, err, name)
			assert.Empty(t, h.replies, name)
		})
	}
}

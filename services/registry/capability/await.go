package capability

import (
	"context"
	"errors"
	"io"
	"time"

	"google.golang.org/grpc"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// Await goes on waiting for an approval if err says that the replica that had it was lost. It gives receive
// each new stream, until that returns anything else, and returns the last error.
func Await(
	ctx context.Context, holds egressv1.HoldServiceClient, approvalID string, err error,
	receive func(grpc.ServerStreamingClient[egressv1.AwaitResponse]) error,
) error {
	request := &egressv1.AwaitRequest{Namespace: auth.From(ctx).GetOrigin().GetProject(), ApprovalId: approvalID}
	for delays := wait.Backoff(20*time.Millisecond, 2*time.Second); lost(err) && wait.For(ctx, delays.NextBackOff()) == nil; {
		var stream grpc.ServerStreamingClient[egressv1.AwaitResponse]
		if stream, err = holds.Await(ctx, request); err == nil {
			err = receive(stream)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return errs.From(err).With("approvalId", approvalID)
	}
	return err
}

// lost tells a failure of the waiting from that of the approved call, which names its approval.
func lost(err error) bool {
	return errs.Is(err, errs.Unavailable) && (errs.From(err).Details["approvalId"] == nil || errs.ReasonOf(err) == errs.WaitLost)
}

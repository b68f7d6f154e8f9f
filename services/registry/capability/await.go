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
	"github.com/itx/itx/internal/wire/value"
)

// Await waits again for an approval, if the stream that was waiting for it ended with err and that is UNAVAILABLE.
// Either the replica was lost or the approved call failed so, and egress's answer says which. Await gives
// receive each new stream until the waiting does not fail, and returns the last error.
func Await(
	ctx context.Context, holds egressv1.HoldServiceClient, approvalID string, err error,
	receive func(grpc.ServerStreamingClient[egressv1.AwaitResponse]) error,
) error {
	request := &egressv1.AwaitRequest{Namespace: auth.From(ctx).GetOrigin().GetProject(), ApprovalId: approvalID}
	stream, delays := new(outcomeStream), wait.Backoff(20*time.Millisecond, 2*time.Second)
	for errs.Is(err, errs.Unavailable) && !stream.callFailed && wait.For(ctx, delays.NextBackOff()) == nil {
		stream.HoldService_AwaitOutcomeClient, err = holds.AwaitOutcome(ctx, request)
		if err == nil {
			err = receive(stream)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return errs.From(err).With("approvalId", approvalID)
	}
	return err
}

// AwaitResult is [Await] for a held call whose outcome is one value.
func AwaitResult(ctx context.Context, holds egressv1.HoldServiceClient, approvalID string, err error) (result value.Value, _ error) {
	err = Await(ctx, holds, approvalID, err, func(outcome grpc.ServerStreamingClient[egressv1.AwaitResponse]) error {
		part, err := outcome.Recv()
		result = value.Value(part.GetResult())
		return err
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return result, err
}

// An outcomeStream returns the held call's own error from Recv, and remembers that it did.
type outcomeStream struct {
	egressv1.HoldService_AwaitOutcomeClient
	callFailed bool
}

func (s *outcomeStream) Recv() (*egressv1.AwaitResponse, error) {
	part, err := s.HoldService_AwaitOutcomeClient.Recv()
	if part.GetError() != "" {
		s.callFailed = true
		return nil, errs.Parse(part.GetError())
	}
	return part, err
}

package rpc

import (
	"context"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A Trace is the registry's record of a confined token's own call of another service.
type Trace struct {
	// Outcome is what End records. Set its result and requests before that.
	Outcome registryv1.TraceCallRequest

	stream registryv1.AuthorityService_TraceCallClient
	cancel context.CancelFunc
}

// BeginTrace returns once the call is synced. The call must not go if it fails.
func BeginTrace(ctx context.Context, authority registryv1.AuthorityServiceClient, call *registryv1.TraceCallRequest) (*Trace, error) {
	// The outcome is recorded even if the caller leaves.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stream, err := authority.TraceCall(ctx)
	if err == nil {
		_ = stream.Send(call) // If that fails, Recv says why.
		_, err = stream.Recv()
	}
	if err != nil {
		cancel()
		return nil, shard.Unmoved(err)
	}
	return &Trace{stream: stream, cancel: cancel}, nil
}

// End records how the call ended, and returns its error. A nil Trace records nothing.
func (t *Trace) End(err error) error {
	if t == nil {
		return err
	}
	defer t.cancel()
	if err != nil {
		t.Outcome.Error = string(errs.From(err).JSON())
	}
	if t.stream.Send(&t.Outcome) == nil {
		_, _ = t.stream.Recv() // It ends once the outcome is stored. The call has been made either way.
	}
	return err
}

// tracedBytes bounds a request or a reply in a trace. What is larger holds events or attachments, which a journal has.
const tracedBytes = 64 << 10

func forTrace(message proto.Message) string {
	if size := proto.Size(message); size > tracedBytes {
		return string(value.Of(map[string]int{"bytes": size}))
	}
	return string(apijson.Codec{Values: true}.Append(nil, message))
}

package capability

import (
	"context"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/value"
)

// A write of the platform's that would do harm if it were made twice stores its own result in its run's trace, in the
// commit that has its effect. A run that is resumed then finds either the result, or that the write can be made.

type resultKey struct{}

// Concluding returns a context for a call that one commit will conclude. result gives what the call returns, as of then.
func Concluding(ctx context.Context, result func() any) context.Context {
	return context.WithValue(ctx, resultKey{}, result)
}

// Conclude adds a call's result to the commit that concludes it, if ctx is from [Concluding] and the call is a durable
// run's. The commit must be in the run's project, and under the fence of the registry's tenure.
func Conclude(ctx context.Context, commit *streamsv1.CommitRequest) *streamsv1.CommitRequest {
	result, concluding := ctx.Value(resultKey{}).(func() any)
	if w, ok := WitnessOf(ctx).(interface {
		Conclude(*streamsv1.CommitRequest, value.Value)
	}); ok && concluding {
		var returned value.Value
		if x := result(); x != nil {
			returned = value.Of(x)
		}
		w.Conclude(commit, returned)
	}
	return commit
}

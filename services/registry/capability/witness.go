package capability

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/value"
)

// A Witness follows one call for its run's trace. It is in the call's context, so it follows the call through aliases
// and mounts, as far as this replica serves it. Its methods may be called concurrently, and do not wait for the store.
type Witness interface {
	// Reached is told of each step of the call, once its guards are known and before it is counted, held or delivered.
	// An error refuses the call: a resumed run repeats only what is safe to repeat.
	Reached(ctx context.Context, step Step) error
	// Requested is told of the requests that were sent for the call.
	Requested(ctx context.Context, requests ...*registryv1.TracedRequest)
	// Waiting says that the call has done all that it does, and now only waits, so that its run may leave memory. The
	// call is then cancelled, and made again when the wait may be over. A nil wait says nothing. The result is
	// what the call last said, or nil.
	Waiting(wait *registryv1.RunWait) *registryv1.RunWait
}

// A Step is where a call has got to. The zero Step is a place that this replica cannot see.
type Step struct {
	// Path and Args are the call in its canonical form.
	Path []string
	Args []value.Value
	// Builtin says that a default or one of the handle's own verbs answers, whose name is Path[0].
	Builtin bool
	// Alias says that the call goes on to another step.
	Alias bool
	// Entrypoint is that of the mount that answers. ReadOnly says that the member is known to change nothing.
	Entrypoint string
	ReadOnly   bool
	// Keyed says that a member's mount answers, whose server honours idempotency keys. Rejoins says that a [Rejoiner] does.
	Keyed, Rejoins bool
	// MissingIn is set if nothing answers. It has the contexts that were searched.
	MissingIn []string
	// Guards has the ids of the gates that cover the call, whatever they make of it.
	Guards []string
}

// An Effect says what making a call a second time would do.
type Effect int

// The effects.
const (
	// Unsafe may take effect twice.
	Unsafe Effect = iota
	// Repeatable changes nothing, or takes effect once under the envelope's call key.
	Repeatable
	// Issues is Repeatable, and its result may hold a credential.
	Issues
	// Forwards makes one further step, which decides.
	Forwards
	// Sends is a request, which egress judges.
	Sends
)

type witnessKey struct{}

// WithWitness returns a context whose calls w follows. With nil, none does.
func WithWitness(ctx context.Context, w Witness) context.Context {
	return context.WithValue(ctx, witnessKey{}, w)
}

// WitnessOf returns the witness of a call, or nil.
func WitnessOf(ctx context.Context) Witness {
	w, _ := ctx.Value(witnessKey{}).(Witness)
	return w
}

// OnBehalf returns ctx for a call that stored code makes in order to answer cause, which may be nil. The witness of
// cause learns of its requests, and of nothing else.
func OnBehalf(ctx, cause context.Context) context.Context {
	if cause == nil || WitnessOf(cause) == nil {
		return ctx
	}
	return WithWitness(ctx, requestsOnly{WitnessOf(cause)})
}

type requestsOnly struct{ Witness }

func (requestsOnly) Reached(context.Context, Step) error             { return nil }
func (requestsOnly) Waiting(*registryv1.RunWait) *registryv1.RunWait { return nil }

// Waiting is [Witness.Waiting] for the witness of ctx, if it has one.
func Waiting(ctx context.Context, wait *registryv1.RunWait) *registryv1.RunWait {
	if w := WitnessOf(ctx); w != nil {
		return w.Waiting(wait)
	}
	return nil
}

package runs

import (
	"context"
	"maps"
	"slices"
	"sync"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/runs/trace"
)

var errBodyLost = errs.Unavailable.Errorf("the body was cut off when the server stopped; make the request again")

// bodies serves the streamed bodies that a durable run has open. Before the run leaves memory it reads them into the
// trace, and from then on the script's reads are answered from there.
type bodies struct {
	recorder *recorder
	// read reads the next chunk of a body at its source.
	read func(ctx context.Context, id string) (value.Value, error)
	// lost has those that an earlier VM was given, whose sources are gone.
	lost map[string]bool
	// reading has a mutex for each body, which is held while its source is read.
	reading sync.Map
}

func (b *bodies) has(id string) bool {
	if id == "" {
		return false
	}
	_, open := b.ahead(id)
	return open
}

// ahead returns a copy of what the trace knows of a body.
func (b *bodies) ahead(id string) (_ trace.Body, open bool) {
	b.recorder.mu.Lock()
	defer b.recorder.mu.Unlock()
	if body := b.recorder.state.Bodies[id]; body != nil {
		return *body, true
	}
	return trace.Body{}, false
}

func (b *bodies) lock(id string) (unlock func()) {
	found, _ := b.reading.LoadOrStore(id, new(sync.Mutex))
	found.(*sync.Mutex).Lock()
	return found.(*sync.Mutex).Unlock
}

// call answers the script's call on a body. Recording its outcome is what takes a chunk off those that were read ahead.
func (b *bodies) call(made sandbox.Call, send func(sandbox.Call) (value.Value, error)) (value.Value, error) {
	if !slices.Equal(made.Path, []string{"read"}) {
		if b.lost[made.Live] {
			return "", nil
		}
		return send(made)
	}
	defer b.lock(made.Live)()
	switch body, _ := b.ahead(made.Live); {
	case len(body.Ahead) > 0:
		return chunkOf(body.Ahead[0])
	case b.lost[made.Live]:
		return "", errBodyLost
	}
	return send(made)
}

func chunkOf(read *registryv1.TraceBody) (value.Value, error) {
	if read.GetError() != "" {
		return "", errs.Parse(read.GetError())
	}
	return value.Value(read.GetResult()), nil
}

// inline returns a call's arguments with each body in them whole that can no longer be had from its source alone.
func (b *bodies) inline(ctx context.Context, args []value.Value) (_ []value.Value, err error) {
	if !slices.ContainsFunc(args, value.Value.MayHaveLive) {
		return args, nil
	}
	args = slices.Clone(args)
	for i := 0; i < len(args) && err == nil; i++ {
		args[i], err = args[i].RewriteBodies(func(source value.Live) (value.Value, error) { return b.whole(ctx, source) })
	}
	return args, err
}

func (b *bodies) whole(ctx context.Context, source value.Live) (value.Value, error) {
	defer b.lock(source.ID)()
	body, _ := b.ahead(source.ID)
	if len(body.Ahead) == 0 && !b.lost[source.ID] {
		return source.Value(), nil
	}
	var data []byte
	for i := 0; len(data) <= limits.WholeBodyBytes; i++ {
		chunk, err := value.Value(""), error(errBodyLost)
		if i < len(body.Ahead) {
			chunk, err = chunkOf(body.Ahead[i])
		} else if !b.lost[source.ID] {
			chunk, err = b.read(ctx, source.ID)
		}
		if err != nil || chunk.IsNullish() {
			return value.OfBody(data), err
		}
		bytes, err := chunk.Bytes()
		if err != nil {
			return "", err
		}
		data = append(data, bytes...)
	}
	return "", errs.LimitExceeded.Errorf("a body that was open while the script waited can be passed on only if it has at most %d MiB", limits.WholeBodyBytes>>20)
}

// readAhead reads the open bodies into the trace, as far as its limit and ctx allow. Unless the script can make no more
// calls, it leaves alone a body that the script is using.
func (b *bodies) readAhead(ctx context.Context, frozen bool) {
	b.recorder.mu.Lock()
	ids := slices.Collect(maps.Keys(b.recorder.state.Bodies))
	b.recorder.mu.Unlock()
	for _, id := range ids {
		for more := true; more && ctx.Err() == nil; {
			more = b.readOne(ctx, id, frozen)
		}
	}
}

// maxAhead is the most that is read ahead of one body, as the size of its chunks in the trace.
const maxAhead = (limits.WholeBodyBytes + limits.WholeBodyBytes/16) / 3 * 4

func (b *bodies) readOne(ctx context.Context, id string, frozen bool) (more bool) {
	defer b.lock(id)()
	body, open := b.ahead(id)
	if !open || body.Whole || body.AheadBytes > maxAhead || body.Users > 0 && !frozen {
		return false
	}
	chunk, err := value.Value(""), error(errBodyLost)
	if !b.lost[id] {
		chunk, err = b.read(ctx, id)
	}
	read := &registryv1.TraceBody{Live: id, Result: string(chunk)}
	if err != nil {
		read.Result, read.Error = "", string(errs.From(err).JSON())
	}
	b.recorder.record(&registryv1.TraceEntry{Entry: &registryv1.TraceEntry_Body{Body: read}})
	b.recorder.mu.Lock()
	defer b.recorder.mu.Unlock()
	return b.recorder.phase <= leaving
}

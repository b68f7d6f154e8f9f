// Package erasing erases events: for a caller, for another service, and by age.
package erasing

import (
	"context"

	"github.com/tidwall/gjson"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/schedule"
	"github.com/itx/itx/services/streams/storage"
	"github.com/itx/itx/services/streams/subscription"
)

// A Keeper is another service that keeps its state in some streams, and so decides which of their events can go.
type Keeper struct {
	// Keeps reports whether the stream at a path is the keeper's.
	Keeps func(path string) bool
	// Trim, if set, takes a trim of such a stream. Its namespace is the caller's context, and its path is clean.
	Trim func(context.Context, *streamsv1.TrimRequest) (erased int64, err error)
	// Advice tells a caller how else to erase such a stream.
	Advice string
}

// An Eraser serves one replica.
type Eraser struct {
	Journal *journal.Journal
	Keepers []Keeper
}

// open returns a stream whose events the caller of ctx may erase, and the stream's keeper if it has one.
func (e *Eraser) open(ctx context.Context, path string) (*journal.Stream, *Keeper, error) {
	st, err := access.Open(ctx, e.Journal, path, access.Readable)
	if err != nil {
		return nil, nil, err
	}
	// An alias lends a stream to read and to write. It does not make the stream its caller's.
	author := auth.Author(auth.From(ctx)).GetGrant()
	if auth.IsConfined(author) && (!auth.ReachesPath(author, st.Path) || st.Exists() && isWider(st.State().GetMaker(), author)) {
		return nil, nil, errWider(st, "made")
	}
	if subscription.Of(st).HasWider(author) {
		return nil, nil, errWider(st, "subscribes to")
	}
	if keeper := e.keeperOf(st); keeper != nil {
		return st, keeper, nil
	}
	return st, nil, streampath.CheckWritable(st.Path)
}

// subscriber stands for whichever service has a subscription of the platform's own on a stream that it folds.
var subscriber = &Keeper{Advice: "its events are erased with what it belongs to, such as its agent"}

// keeperOf returns the keeper of a stream, or nil.
func (e *Eraser) keeperOf(st *journal.Stream) *Keeper {
	for i := range e.Keepers {
		if e.Keepers[i].Keeps(st.Path) {
			return &e.Keepers[i]
		}
	}
	if subscription.Of(st).HasPlatform() {
		return subscriber
	}
	return nil
}

// openPlain is open for what a keeper's stream does not allow.
func (e *Eraser) openPlain(ctx context.Context, path string) (*journal.Stream, error) {
	st, keeper, err := e.open(ctx, path)
	if keeper != nil {
		return nil, keeper.refusal(st)
	}
	return st, err
}

func (k *Keeper) refusal(st *journal.Stream) error {
	return errs.Forbidden.Errorf("itx keeps state in the stream %q; %s", st.Path, k.Advice)
}

// isWider reports whether the grant that a stream's state names by its base has more access than g. Both reach the
// stream, so the shorter base is above the other.
func isWider(base string, g *itxv1.Grant) bool { return len(base) < len(baseOf(g)) }

func baseOf(g *itxv1.Grant) string { return access.Writer(g).GetBase() }

// checkRetainer returns an error if a grant with more access than g has set a stream's retention.
func checkRetainer(st *journal.Stream, g *itxv1.Grant) error {
	if state := st.State(); state.GetMaxAgeMs() > 0 && isWider(state.GetRetainer(), g) {
		return errWider(st, "set the retention of")
	}
	return nil
}

func errWider(st *journal.Stream, does string) error {
	return errs.Forbidden.Errorf("a grant with more access than this one %s the stream %q, so this one cannot erase its events; ask a member of the project", does, st.Path)
}

// Trim erases a stream's events before an offset, whether or not its subscriptions have delivered them.
func (e *Eraser) Trim(ctx context.Context, request *streamsv1.TrimRequest) (*streamsv1.TrimResponse, error) {
	st, keeper, err := e.open(ctx, request.GetPath())
	reply := &streamsv1.TrimResponse{}
	switch {
	case err != nil:
	case keeper == nil:
		reply.Erased, err = st.Erase(ctx, storage.Erasure{UpTo: request.GetBeforeOffset() - 1}, nil)
	case keeper.Trim == nil:
		err = keeper.refusal(st)
	default:
		origin := auth.From(ctx).GetOrigin().GetContext()
		reply.Erased, err = keeper.Trim(ctx, &streamsv1.TrimRequest{Namespace: origin, Path: st.Path, BeforeOffset: request.BeforeOffset})
	}
	return reply, err
}

// Delete erases a stream with all that is installed on it.
func (e *Eraser) Delete(ctx context.Context, request *streamsv1.DeleteRequest) (*streamsv1.DeleteResponse, error) {
	st, err := e.openPlain(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	author := auth.Author(auth.From(ctx)).GetGrant()
	if err := checkRetainer(st, author); err != nil {
		return nil, err
	}
	stillPlain := func(_ context.Context, c *journal.Commit) error {
		c.Check = func() error {
			if keeper := e.keeperOf(st); keeper != nil {
				return keeper.refusal(st)
			}
			return nil
		}
		return nil
	}
	return &streamsv1.DeleteResponse{}, st.Delete(ctx, true, stillPlain, schedule.RemoveAllAs(author), subscription.Of(st).RemoveAll)
}

// Erase serves another service's request.
func (e *Eraser) Erase(ctx context.Context, request *streamsv1.EraseRequest) (*streamsv1.EraseResponse, error) {
	st, err := e.Journal.Open(ctx, request.GetNamespace(), request.GetPath())
	if err != nil {
		return nil, err
	}
	erasure := storage.Erasure{After: request.GetAfterOffset(), UpTo: st.Head(), Selects: selectorOf(request), ForgetKeys: request.GetForgetKeys()}
	if request.BeforeOffset != nil {
		erasure.UpTo = min(erasure.UpTo, request.GetBeforeOffset()-1)
	}
	if request.GetDeliveredOnly() {
		erasure.UpTo = min(erasure.UpTo, subscription.Of(st).Delivered())
	}
	if request.GetBeforeTime() != nil {
		erasure.Before = request.GetBeforeTime().AsTime()
	}
	erased, err := st.Erase(ctx, erasure, storage.Fences(request.GetFences()))
	return &streamsv1.EraseResponse{Erased: erased}, err
}

func selectorOf(request *streamsv1.EraseRequest) func(*streamsv1.Event) bool {
	contexts, keys, values := setOf(request.GetContexts()), setOf(request.GetIdempotencyKeys()), setOf(request.GetValues())
	origins := setOf(request.GetCopiedFrom())
	return func(event *streamsv1.Event) bool {
		return naming.HasType(request.GetEventTypes(), event.GetType()) &&
			(len(contexts) == 0 || contexts[event.GetSource().GetContext()]) &&
			(len(origins) == 0 || origins[event.GetSource().GetCopiedFrom().GetPath()]) &&
			(len(keys) == 0 || keys[event.GetIdempotencyKey()]) &&
			(request.GetField() == "" || values[gjson.Get(event.GetPayload(), request.GetField()).Str])
	}
}

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

package capability

import (
	"context"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
)

// A Journal is a capability's own stream under a context's base, for one tenure: its folded state, and its records.
type Journal[S proto.Message] struct {
	*processor.Fold[S]
	Scope    *itxv1.Scope
	Path     string
	Records  bulk.Reader
	contexts Contexts
	results  *budget.Results
}

// Expect waits until the caller's share has room for a result of a size. Call release once it has been made.
func (j *Journal[S]) Expect(ctx context.Context, bytes int) (release func(), err error) {
	return j.results.Expect(ctx, fair.ShareOf(j.Scope.GetProject(), auth.From(ctx).GetGrant()), bytes)
}

// LoadJournal folds the stream with a name under the base of a storage that contexts gave.
func LoadJournal[S proto.Message](ctx context.Context, contexts Contexts, storage Storage, p processor.Processor[S], name string) (Journal[S], error) {
	project, path := storage.Scope.GetProject(), streampath.Join(storage.Scope.GetBase(), name)
	fold, err := processor.Load(ctx, p, storage.Journal, storage.Tenure, project, path)
	return Journal[S]{fold, storage.Scope, path, bulk.Reader{Journal: storage.Journal, Namespace: project}, contexts, storage.Journal.Results}, err
}

// Commit appends one event in the caller's name, atomically with the changes to records that commit has.
func (j *Journal[S]) Commit(ctx context.Context, eventType string, payload proto.Message, commit *streamsv1.CommitRequest) error {
	// The context may have been deleted while the call waited. Nothing would ever remove what was stored for it then.
	caller := auth.From(ctx)
	if _, err := j.contexts.Storage(ctx, caller.GetGrant(), j.Scope.GetContext()); err != nil {
		return err
	}
	commit.Events = []*streamsv1.EventInput{processor.Event(eventType, payload)}
	commit.Sources = []*streamsv1.Source{auth.Source(caller)}
	return j.Decide(ctx, func(S) (*streamsv1.CommitRequest, error) { return commit, nil })
}

package tree

import (
	"context"
	"errors"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
)

// A History is a record of what contexts did that is kept outside them, such as their approvals or their usage.
// Its methods may be repeated, and must work in a full project.
type History interface {
	// EraseBefore erases what had settled before a time.
	EraseBefore(ctx context.Context, project *Node, before time.Time) error
	// Forget erases what it has of deleted contexts. If the deletion has an heir, it erases nothing, and what it has
	// becomes the heir's. Those contexts are named again when an owner deletes the heir.
	Forget(ctx context.Context, deletion *registryv1.Deletion) error
}

// deletionKey returns the key of the record of a deletion. It is written with the deciding event, and lasts until the
// deleted context is swept.
func deletionKey(id string) string { return "deletion/" + id }

// heritage returns the prefix of the keys of the deletions whose heir is the context with a base, or one below it.
func heritage(base string) string { return "heritage" + childrenOf(base) }

// addDeletion makes a commit the one that records the deletion of a context other than a project.
func addDeletion(commit *streamsv1.CommitRequest, n *Node, byOwner bool) {
	deletion := &registryv1.Deletion{Project: n.scope.GetProject(), Root: n.ID(), Base: n.scope.GetBase(), At: timestamppb.Now()}
	if !byOwner {
		deletion.Heir, deletion.HeirBase = n.parent.ID(), n.parent.scope.GetBase()
	}
	commit.Records = append(commit.Records, processor.Record(deletionKey(n.ID()), deletion))
}

// deletionOf returns the deletion of a context, with all the contexts that it covers. Those are stored the first time,
// before anything that lists them is removed. A deletion that has no record passes its history to the project.
func (r *Retention) deletionOf(ctx context.Context, tenure *shard.Tenure, project, id, base string) (*registryv1.Deletion, error) {
	deletion := &registryv1.Deletion{Project: project, Root: id, Base: base, Heir: project, HeirBase: "/"}
	if _, err := r.Tree.Journal.ReadRecord(ctx, project, deletionKey(id), deletion); err != nil || len(deletion.GetContexts()) > 0 {
		return deletion, err
	}
	var mu sync.Mutex
	deletion.Contexts = []string{id}
	err := r.Tree.eachBelow(ctx, project, base, func(_ context.Context, id string) error {
		mu.Lock()
		defer mu.Unlock()
		deletion.Contexts = append(deletion.Contexts, id)
		return nil
	})
	if err != nil {
		return nil, err
	}
	inherited, err := AllRecords[registryv1.Deletion](ctx, r.Tree.Journal, project, heritage(base))
	if err != nil {
		return nil, err
	}
	for _, earlier := range inherited {
		deletion.Contexts = append(deletion.Contexts, earlier.GetContexts()...)
	}
	commit := &streamsv1.CommitRequest{Records: []*streamsv1.Record{processor.Record(deletionKey(id), deletion)}, Essential: true}
	if heir := deletion.GetHeir(); heir != "" && heir != project { // A project's history goes with its namespace.
		commit.Records = append(commit.Records, processor.Record(heritage(deletion.GetHeirBase())+"#"+id, &registryv1.Deletion{Contexts: deletion.GetContexts()}))
	}
	return deletion, r.Tree.write(ctx, tenure, project, commit)
}

// forget tells every history of a deletion. One that fails does not keep the others from it.
func (r *Retention) forget(ctx context.Context, deletion *registryv1.Deletion) (err error) {
	for _, history := range r.Histories {
		err = errors.Join(err, history.Forget(ctx, deletion))
	}
	return err
}

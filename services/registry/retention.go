package registry

import (
	"context"
	"errors"
	"path"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	expireWork = "expire-context"
	sweepWork  = "sweep-context"
	// sweepAfter is when a deleted context's data is removed once more, with what calls in flight added.
	sweepAfter = time.Minute
	// savesPerTTL is how often in its idle time a context's use is saved.
	savesPerTTL = 4
)

func idleTTL(created *registryv1.ContextCreated) time.Duration {
	return time.Duration(created.GetIdleTtlMs()) * time.Millisecond
}

func usedKey(id string) string { return streampath.Record(journalOf(id), "used") }

// touch notes that a context, and so each of its ancestors, is in use.
func (s *Service) touch(n *node) {
	if !n.mortal {
		return
	}
	now := time.Now()
	for ; n.mortal; n = n.parent {
		n.used.Store(now.UnixMilli())
		ttl, saved := n.created.GetIdleTtlMs(), n.saved.Load()
		if ttl == 0 || now.UnixMilli()-saved < ttl/savesPerTTL || !n.saved.CompareAndSwap(saved, now.UnixMilli()) {
			continue
		}
		go func(n *node) {
			record := processor.Record(usedKey(n.scope.GetContext()), timestamppb.New(now))
			if n.fold.Note(s.ctx, &streamsv1.CommitRequest{Records: []*streamsv1.Record{record}}) != nil {
				n.saved.Store(0)
			}
		}(n)
	}
}

// lastUse returns a time no earlier than a context's last use.
func (s *Service) lastUse(ctx context.Context, n *node) (time.Time, error) {
	if used := n.used.Load(); used != 0 {
		return time.UnixMilli(used), nil
	}
	saved := proto.CloneOf(n.info.GetCreatedAt())
	_, err := s.journal.ReadRecord(ctx, n.scope.GetProject(), usedKey(n.scope.GetContext()), saved)
	return saved.AsTime().Add(idleTTL(n.created) / savesPerTTL), err
}

// expire deletes a context that has been idle for its time and that nothing needs, or else looks again later.
func (s *Service) expire(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	project, id := work.GetNamespace(), work.GetSubject()
	n, err := s.find(ctx, project, id)
	if errors.Is(err, errNoContext) {
		return s.reschedule(ctx, tenure, work)
	}
	if err != nil {
		return err
	}
	holds, err := s.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: project, Prefix: streampath.Holds(n.scope.GetBase()), Limit: 1})
	if err != nil {
		return err
	}
	used, err := s.lastUse(ctx, n)
	if err != nil {
		return err
	}
	next := used.Add(idleTTL(n.created))
	if len(holds.GetRecords()) > 0 || len(s.runs.within(id)) > 0 {
		next = time.Now().Add(max(idleTTL(n.created), time.Second))
	}
	if next.After(time.Now()) {
		return s.reschedule(ctx, tenure, work, tenure.Due(next, expireWork, project, id))
	}
	if err := s.remove(ctx, n, "expired"); err != nil {
		return err
	}
	return s.reschedule(ctx, tenure, work)
}

// remove deletes a context with its descendants and their data. One event decides it, and due work sees to the rest.
func (s *Service) remove(ctx context.Context, n *node, reason string) error {
	scope, tenure := n.scope, n.fold.Tenure()
	err := n.fold.Decide(ctx, func(state *registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		if state.GetDeleted() {
			return nil, nil
		}
		commit := commitOf(ctx, contextDeleted, &registryv1.ContextDeleted{Reason: reason})
		if n.created.GetHosted() {
			entomb(commit, tenure, scope.GetProject(), scope.GetContext(), scope.GetBase())
			commit.DeleteRecords = append(commit.DeleteRecords, streampath.Hold(n.parent.scope.GetBase(), scope.GetContext()))
			return commit, nil
		}
		commit.Due = []*streamsv1.Due{tenure.Due(time.Now().Add(sweepAfter), sweepWork, scope.GetProject(), scope.GetBase())}
		commit.DeleteRecords = []string{treeKey(scope.GetBase())}
		if n.parent != nil && n.created.GetName() != "" {
			commit.DeleteRecords = append(commit.DeleteRecords, nameKey(n.created.GetParent(), n.created.GetName()))
		}
		return commit, nil
	})
	if err != nil {
		return err
	}
	for _, r := range s.runs.within(scope.GetContext()) {
		r.cancel(errs.NotFound.Errorf("the script's context was deleted"))
	}
	s.stored.StopWithin(scope.GetContext())
	if err := s.purge(context.WithoutCancel(ctx), tenure, scope.GetProject(), scope.GetContext(), scope.GetBase()); err != nil {
		s.log.Warn("a deleted context's data is left for later", "context", scope.GetContext(), "error", err)
	}
	return nil
}

func (s *Service) sweep(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	if err := s.purge(ctx, tenure, work.GetNamespace(), path.Base(work.GetSubject()), work.GetSubject()); err != nil {
		return err
	}
	return s.reschedule(ctx, tenure, work)
}

// purge removes all that belongs to the deleted context with an id and a base. It may be repeated.
func (s *Service) purge(ctx context.Context, tenure *shard.Tenure, project, id, base string) error {
	records := &streamsv1.CommitRequest{Namespace: project, Path: journalOf(project), DeleteRecordPrefixes: []string{""}}
	if base != "/" {
		erase := func(ctx context.Context, id string) error { return s.eraseJournal(ctx, tenure, project, id) }
		if err := s.revokeTokensWithin(ctx, project, id); err != nil {
			return err
		}
		if err := s.eachDescendant(ctx, project, base, erase); err != nil {
			return err
		}
		if err := erase(ctx, id); err != nil {
			return err
		}
		records.DeleteRecordPrefixes = []string{treeKey(childrenOf(base)), streampath.Holds(base), streampath.Listed(base), streampath.SecretEntry(childrenOf(base))}
	}
	if _, err := s.journal.DeleteTree(ctx, &streamsv1.DeleteTreeRequest{Namespace: project, Path: base}); err != nil {
		return err
	}
	_, err := s.journal.Write(ctx, tenure, records)
	return err
}

// eraseJournal removes a deleted context's journal, and first its agent and the holds of its aliases on other contexts.
func (s *Service) eraseJournal(ctx context.Context, tenure *shard.Tenure, project, id string) error {
	defer s.nodes.Release(shard.Key{Name: id, Epoch: tenure.Epoch})
	fold, err := processor.Load(ctx, contextProcessor, s.journal, tenure, project, journalOf(id))
	if err != nil {
		return err
	}
	holds := new(streamsv1.CommitRequest)
	var created *registryv1.ContextCreated
	fold.View(func(state *registryv1.ContextState) {
		created = state.GetCreated()
		for _, entry := range state.GetEntries() {
			if hold := entry.GetProvided().GetAlias().GetHold(); hold != "" {
				holds.DeleteRecords = append(holds.DeleteRecords, hold)
			}
			s.unbind(entry.GetProviders()...)
		}
	})
	if created.GetHosted() {
		if _, err := s.agents.Erase(ctx, &agentsv1.EraseRequest{Project: project, Path: created.GetBase(), Context: id}); err != nil {
			return err
		}
	}
	if len(holds.GetDeleteRecords()) > 0 {
		if err := fold.Note(ctx, holds); err != nil {
			return err
		}
	}
	_, err = s.journal.DeleteStream(ctx, &streamsv1.DeleteStreamRequest{Namespace: project, Path: journalOf(id)})
	return err
}

package registry

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
)

// A hosted context's base, unlike any other, can be used again. So a deleted one has a tombstone until it is
// swept, and whatever is made at, above or below that base sweeps it first.
const sweepHostedWork = "sweep-hosted"

// tombKey returns the key of a tombstone, whose value is the deleted context's id.
func tombKey(base string) string { return "deleted" + base }

// hosting returns the lock under which a hosted context is made, deleted or swept. Two bases of which one may
// lie below the other have the same.
func (s *Service) hosting(project, base string) *sync.Mutex {
	top := strings.SplitN(base, "/", 4)
	return &s.hostings[xxhash.Sum64String(project+top[min(2, len(top)-1)])%uint64(len(s.hostings))]
}

// entomb makes a commit the one that decides a hosted context's deletion.
func entomb(commit *streamsv1.CommitRequest, tenure *shard.Tenure, project, id, base string) {
	commit.DeleteRecords = append(commit.DeleteRecords, treeKey(base))
	commit.Records = append(commit.Records, &streamsv1.Record{Key: tombKey(base), Value: []byte(id)})
	commit.Due = append(commit.Due, tenure.Due(time.Now().Add(sweepAfter), sweepHostedWork, project, base))
}

func (a authority) Unhost(ctx context.Context, request *registryv1.UnhostRequest) (*registryv1.UnhostResponse, error) {
	id, base := request.GetContext(), request.GetBase()
	project, _ := ident.ProjectOf(id)
	hosting := a.s.hosting(project, base)
	hosting.Lock()
	defer hosting.Unlock()
	n, err := a.s.find(ctx, project, id)
	if errors.Is(err, errNoContext) {
		return &registryv1.UnhostResponse{}, a.s.removeRemains(ctx, project, id, base)
	}
	if err == nil {
		err = a.s.checkMayRemoveTree(ctx, request.GetGrant(), n)
	}
	if err != nil {
		return nil, err
	}
	return &registryv1.UnhostResponse{}, a.s.remove(ctx, n, "deleted")
}

// removeRemains removes what a hosted context that is gone has left. Either its deletion was cut short, or it
// went with a parent whose base it did not lie under.
func (s *Service) removeRemains(ctx context.Context, project, id, base string) error {
	tenure, err := s.shards.Tenure(project)
	if err != nil {
		return err
	}
	var listed registryv1.ContextInfo
	if _, err := s.journal.ReadRecord(ctx, project, treeKey(base), &listed); err != nil {
		return err
	}
	if listed.GetId() == id {
		commit := &streamsv1.CommitRequest{Namespace: project, Path: journalOf(project)}
		entomb(commit, tenure, project, id, base)
		if _, err := s.journal.Write(ctx, tenure, commit); err != nil {
			return err
		}
	}
	_, err = s.sweepTombs(ctx, tenure, &streamsv1.ReadRecordsRequest{Namespace: project, Keys: []string{tombKey(base)}})
	return err
}

func (s *Service) sweepHosted(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	project, base := work.GetNamespace(), work.GetSubject()
	hosting := s.hosting(project, base)
	hosting.Lock()
	_, err := s.sweepTombs(ctx, tenure, &streamsv1.ReadRecordsRequest{Namespace: project, Keys: []string{tombKey(base)}})
	if hosting.Unlock(); err != nil {
		return err
	}
	return s.reschedule(ctx, tenure, work)
}

// clearGround sweeps each deleted context whose base is, has or lies under one that is about to be used.
func (s *Service) clearGround(ctx context.Context, tenure *shard.Tenure, project, base string) error {
	around := &streamsv1.ReadRecordsRequest{Namespace: project}
	for above := base; above != ""; above = above[:strings.LastIndexByte(above, '/')] {
		around.Keys = append(around.Keys, tombKey(above))
	}
	_, err := s.sweepTombs(ctx, tenure, around)
	for found := true; found && err == nil; {
		found, err = s.sweepTombs(ctx, tenure, &streamsv1.ReadRecordsRequest{Namespace: project, Prefix: tombKey(childrenOf(base))})
	}
	return err
}

// sweepTombs purges the contexts whose tombstones a request finds, for the last time. The caller holds their lock.
func (s *Service) sweepTombs(ctx context.Context, tenure *shard.Tenure, request *streamsv1.ReadRecordsRequest) (found bool, _ error) {
	project := request.GetNamespace()
	tombs, err := s.journal.ReadRecords(ctx, request)
	if err != nil {
		return false, err
	}
	for _, tomb := range tombs.GetRecords() {
		if err := tenure.Check(); err != nil {
			return false, err
		}
		if err := s.purge(ctx, tenure, project, string(tomb.GetValue()), strings.TrimPrefix(tomb.GetKey(), tombKey(""))); err != nil {
			return false, err
		}
		if _, err := s.journal.Write(ctx, tenure, &streamsv1.CommitRequest{Namespace: project, Path: journalOf(project), DeleteRecords: []string{tomb.GetKey()}}); err != nil {
			return false, err
		}
	}
	return len(tombs.GetRecords()) > 0, nil
}

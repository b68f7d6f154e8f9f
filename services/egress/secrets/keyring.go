package secrets

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/records"
)

// The keyring is a stream of the global namespace. Its last event lists the master keys that may have
// sealed a secret, so a replica that lacks one of them can refuse to start.
const (
	keyringPath    = "/itx/keyring"
	keyringChanged = processor.TypePrefix + "egress/keyring-changed"
)

// changeKeyring replaces the keyring with what next returns. Any replica may call it, so the append asserts
// its offset, and is retried on a conflict.
func (s *Store) changeKeyring(ctx context.Context, next func(ids []string) ([]string, error)) error {
	return wait.Retry(ctx, func() (again bool, err error) {
		var ids []string
		var head int64
		for more := true; more; {
			page, err := s.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: ident.Global, Path: keyringPath, AfterOffset: head})
			if err != nil {
				return false, err
			}
			for _, event := range page.GetEvents() {
				head = event.GetOffset()
				if event.GetType() != keyringChanged {
					continue // Such as the notice of a subscription to this stream.
				}
				keyring, err := processor.Decode[egressv1.Keyring](event)
				if err != nil {
					return false, err
				}
				ids = keyring.GetKeyIds()
			}
			more = head < page.GetHeadOffset()
		}
		changed, err := next(ids)
		if err != nil || slices.Equal(changed, ids) {
			return false, err
		}
		event := processor.Event(keyringChanged, &egressv1.Keyring{KeyIds: changed})
		event.Offset = new(head + 1)
		_, err = s.journal.Commit(ctx, &streamsv1.CommitRequest{Namespace: ident.Global, Path: keyringPath, Events: []*streamsv1.EventInput{event}})
		return errs.Is(err, errs.Conflict), err
	})
}

// JoinKeyring adds the master key to the keyring, and removes the lost ones. It fails if this replica lacks
// any other key that is listed.
func (s *Store) JoinKeyring(ctx context.Context, lost []string) error {
	return s.changeKeyring(ctx, func(ids []string) ([]string, error) {
		ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(lost, id) })
		for _, id := range ids {
			if !s.keys.Has(id) {
				return nil, errs.BadRequest.Errorf("wrong master key: this store's secrets are sealed with the key %s, and the one given is %s; "+
					"give that key as ITX_MASTER_KEY, or in ITX_OLD_MASTER_KEYS to rotate it; if it is lost, start with --lost-master-key %[1]s and set the secrets again", id, s.keys.Current())
			}
		}
		return sortedSet(append(ids, s.keys.Current())), nil
	})
}

// A Directory lists all projects.
type Directory interface {
	ListProjects(context.Context, *registryv1.ListProjectsRequest, ...grpc.CallOption) (*registryv1.ListProjectsResponse, error)
}

// ResealAll encrypts every project's secrets with the current master key, then drops the old keys from the keyring.
func (s *Store) ResealAll(ctx context.Context, directory Directory) (*egressv1.ResealSecretsResponse, error) {
	reply := &egressv1.ResealSecretsResponse{KeyId: s.keys.Current()}
	after := ""
	for projects := []*registryv1.Project{{Id: ident.Global}}; len(projects) > 0; {
		for _, project := range projects {
			for from, more := "", true; more; more = from != "" {
				done, err := s.holders.ResealProject(ctx, &egressv1.ResealProjectRequest{Namespace: project.GetId(), KeyId: reply.GetKeyId(), After: from})
				if err != nil {
					return nil, err
				}
				reply.Resealed, from = reply.GetResealed()+done.GetResealed(), done.GetNext()
			}
			after = project.GetSlug()
		}
		page, err := directory.ListProjects(ctx, &registryv1.ListProjectsRequest{After: after})
		if err != nil {
			return nil, err
		}
		projects = page.GetProjects()
	}
	if err := s.keys.CarryOver(ctx, s.journal, keyringPath); err != nil {
		return nil, err
	}
	return reply, s.changeKeyring(ctx, func([]string) ([]string, error) { return []string{reply.GetKeyId()}, nil })
}

// ResealProject encrypts a page of the project's secrets with the current master key.
func (p *Project) ResealProject(ctx context.Context, request *egressv1.ResealProjectRequest) (*egressv1.ResealProjectResponse, error) {
	if current := p.store.keys.Current(); request.GetKeyId() != current {
		return nil, errs.Conflict.Errorf("one egress replica has the master key %s, and another %s; restart them all with the new one first", current, request.GetKeyId())
	}
	paths, err := p.paths(ctx, "/", request.GetAfter())
	if err != nil {
		return nil, err
	}
	var resealed atomic.Int64
	var group errgroup.Group
	for _, path := range paths {
		group.Go(func() error {
			_, err := p.update(ctx, path, func(current *Secret) (*change, error) {
				if current == nil || current.record.GetKeyId() == request.GetKeyId() {
					return nil, nil
				}
				if current.openErr != nil {
					return nil, errs.From(current.openErr).Prefixf("in %s", p.id)
				}
				resealed.Add(1)
				notice := &egressv1.SecretNotice{Path: current.Info().GetPath(), KeyId: request.GetKeyId()}
				c := &change{record: proto.CloneOf(current.record), event: processor.Event(secretResealed, notice), essential: true}
				return c, p.store.keys.Seal(p.id, c.record, current.material)
			})
			return err
		})
	}
	err = group.Wait()
	reply := &egressv1.ResealProjectResponse{Resealed: resealed.Load()}
	if len(paths) == records.PageSize {
		reply.Next = paths[len(paths)-1]
	}
	return reply, err
}

package egress

import (
	"context"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// The keyring is a stream of the global namespace. Its last event lists the master keys that may have
// sealed a secret, so a replica that lacks one of them can refuse to start.
const (
	keyringPath    = "/itx/keyring"
	keyringChanged = processor.TypePrefix + "egress/keyring-changed"
)

// changeKeyring stores what next makes of the keyring. Any replica may, so the offset is asserted.
func (s *Service) changeKeyring(ctx context.Context, next func(ids []string) ([]string, error)) error {
	return wait.Retry(ctx, func() (again bool, err error) {
		var ids []string
		var head int64
		for more := true; more; {
			page, err := s.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: ident.Global, Path: keyringPath, AfterOffset: head})
			if err != nil {
				return false, err
			}
			for _, event := range page.GetEvents() {
				ids, head = processor.Payload[egressv1.Keyring](event).GetKeyIds(), event.GetOffset()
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

func (s *Service) joinKeyring(ctx context.Context) error {
	return s.changeKeyring(ctx, func(ids []string) ([]string, error) {
		ids = slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(s.lost, id) })
		for _, id := range ids {
			if !s.keys.Has(id) {
				return nil, errs.BadRequest.Errorf("wrong master key: this store's secrets are sealed with the key %s, and the one given is %s; "+
					"give that key as ITX_MASTER_KEY, or in ITX_OLD_MASTER_KEYS to rotate it; if it is lost, start with --lost-master-key %[1]s and set the secrets again", id, s.keys.Current())
			}
		}
		return setOf(append(ids, s.keys.Current())), nil
	})
}

// ResealSecrets implements [egressv1.EgressServiceServer].
func (s *Service) ResealSecrets(ctx context.Context, _ *egressv1.ResealSecretsRequest) (*egressv1.ResealSecretsResponse, error) {
	if grant := auth.From(ctx).GetGrant(); grant.GetKind() != auth.Admin || !grant.GetOwner() {
		return nil, errs.Forbidden.Errorf("resealing the secrets needs an admin in person")
	}
	reply := &egressv1.ResealSecretsResponse{KeyId: s.keys.Current()}
	after := ""
	for projects := []*registryv1.Project{{Id: ident.Global}}; len(projects) > 0; {
		for _, project := range projects {
			for from, more := "", true; more; more = from != "" {
				done, err := s.vault.ResealProject(ctx, &egressv1.ResealProjectRequest{Namespace: project.GetId(), KeyId: reply.GetKeyId(), After: from})
				if err != nil {
					return nil, err
				}
				reply.Resealed, from = reply.GetResealed()+done.GetResealed(), done.GetNext()
			}
			after = project.GetSlug()
		}
		page, err := s.registry.ListProjects(ctx, &registryv1.ListProjectsRequest{After: after})
		if err != nil {
			return nil, err
		}
		projects = page.GetProjects()
	}
	return reply, s.changeKeyring(ctx, func([]string) ([]string, error) { return []string{reply.GetKeyId()}, nil })
}

func (v vault) ResealProject(ctx context.Context, request *egressv1.ResealProjectRequest) (*egressv1.ResealProjectResponse, error) {
	if current := v.s.keys.Current(); request.GetKeyId() != current {
		return nil, errs.Conflict.Errorf("one egress replica has the master key %s, and another %s; restart them all with the new one first", current, request.GetKeyId())
	}
	p, err := v.s.project(ctx, request.GetNamespace())
	if err != nil {
		return nil, err
	}
	paths, err := v.s.indexed(ctx, p.id, "/", request.GetAfter())
	if err != nil {
		return nil, err
	}
	var resealed atomic.Int64
	var group errgroup.Group
	for _, path := range paths {
		group.Go(func() error {
			_, err := v.s.update(ctx, p, path, func(current *secret) (*change, error) {
				if current == nil || current.record.GetKeyId() == request.GetKeyId() {
					return nil, nil
				}
				if current.unopened != nil {
					return nil, errs.From(current.unopened).Prefixf("in %s", p.id)
				}
				resealed.Add(1)
				notice := &egressv1.SecretNotice{Path: current.info().GetPath(), KeyId: request.GetKeyId()}
				c := &change{record: proto.CloneOf(current.record), event: processor.Event(secretResealed, notice), essential: true}
				return c, v.s.keys.Seal(p.id, c.record, current.material)
			})
			return err
		})
	}
	err = group.Wait()
	reply := &egressv1.ResealProjectResponse{Resealed: resealed.Load()}
	if len(paths) == recordsPage {
		reply.Next = paths[len(paths)-1]
	}
	return reply, err
}

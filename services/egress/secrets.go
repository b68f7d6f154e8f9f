package egress

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress/weburl"
)

const maxMaterialBytes = 64 << 10

// SetSecret implements [egressv1.EgressServiceServer].
func (s *Service) SetSecret(ctx context.Context, request *egressv1.SetSecretRequest) (*egressv1.SetSecretResponse, error) {
	p, err := s.owned(ctx, "writing a secret")
	if err != nil {
		return nil, err
	}
	caller := auth.From(ctx)
	info, err := describeSecret(request, caller.GetOrigin())
	if err != nil {
		return nil, err
	}
	material, err := materialOf(request)
	if err != nil {
		return nil, err
	}
	if request.GetRefresh() != nil {
		if info.Refresh, err = s.checkRefresh(ctx, p, caller, request.GetRefresh()); err != nil {
			return nil, err
		}
	}
	return &egressv1.SetSecretResponse{Secret: info}, s.put(ctx, p, caller, info, material)
}

// describeSecret returns all that can be read of the secret that a request sets, but how it is refreshed.
func describeSecret(request *egressv1.SetSecretRequest, at *itxv1.Scope) (*egressv1.Secret, error) {
	path := request.GetPath()
	info := &egressv1.Secret{Path: path, AbsolutePath: absolute(path, at.GetBase()), SharedWith: setOf(request.GetSharedWith()), Places: setOf(request.GetPlaces())}
	if err := cmp.Or(checkSecretPath(path), checkSecretPath(info.GetAbsolutePath())); err != nil {
		return nil, err
	}
	if strings.HasPrefix(path, home) {
		info.Context = at.GetContext()
	} else if !strings.HasPrefix(path, projectSecrets) {
		return nil, errs.BadRequest.Errorf(`%q is a secret of a context; set it on that context, as "~/NAME"`, path)
	}
	for _, text := range request.GetOrigins() {
		origin, err := weburl.ParseOrigin(text)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(info.Origins, origin) {
			info.Origins = append(info.Origins, origin)
		}
	}
	for _, id := range info.GetSharedWith() {
		if project, ok := ident.ProjectOf(id); !ok || project != at.GetProject() {
			return nil, errs.BadRequest.Errorf("sharedWith has %.100q, which is not the id of a context in this project; `describe()` gives a context's id", id)
		}
	}
	if info.Places == nil {
		info.Places = []string{placeholder.Headers}
	}
	return info, nil
}

func setOf(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func materialOf(request *egressv1.SetSecretRequest) (*egressv1.Material, error) {
	given, refresh := value.Value(strings.TrimSpace(request.GetMaterial())), request.GetRefresh()
	material := &egressv1.Material{Json: string(given), RefreshToken: refresh.GetRefreshToken()}
	switch {
	case len(given) > maxMaterialBytes:
		return nil, errs.LimitExceeded.Errorf("the material has %d bytes, and the limit is %d (64 KiB)", len(given), maxMaterialBytes)
	case refresh == nil && (given == "" || given == `""`):
		return nil, errs.BadRequest.Errorf("material is empty; give the secret's text, or an object of its fields")
	case given != "" && !given.IsString() && !given.IsObject():
		return nil, errs.BadRequest.Errorf("material must be a string or an object")
	case refresh != nil && given.IsString():
		material.Json = ""
		return material, given.Decode(&material.AccessToken)
	}
	return material, nil
}

func (s *Service) put(ctx context.Context, p *project, by *itxv1.Envelope, info *egressv1.Secret, material *egressv1.Material) error {
	info.UpdatedAt = now()
	record := &egressv1.SecretRecord{Secret: info, Revision: ident.New("")}
	if err := s.keys.Seal(p.id, record, material); err != nil {
		return err
	}
	_, err := s.update(ctx, p, info.GetAbsolutePath(), func(*secret) (*change, error) {
		return &change{record: record, event: processor.Event(secretSet, info), by: by}, nil
	})
	return err
}

func now() *timestamppb.Timestamp { return timestamppb.New(time.Now().Truncate(time.Millisecond)) }

// DeleteSecret implements [egressv1.EgressServiceServer].
func (s *Service) DeleteSecret(ctx context.Context, request *egressv1.DeleteSecretRequest) (*egressv1.DeleteSecretResponse, error) {
	p, err := s.owned(ctx, "deleting a secret")
	if err = cmp.Or(err, checkSecretPath(request.GetPath())); err != nil {
		return nil, err
	}
	caller := auth.From(ctx)
	found, err := s.remove(ctx, p, caller, absolute(request.GetPath(), caller.GetOrigin().GetBase()))
	if err == nil && !found {
		err = errs.NotFound.Errorf("there is no secret %q here; `secrets.list()` shows those that there are", request.GetPath())
	}
	return &egressv1.DeleteSecretResponse{}, err
}

func (s *Service) remove(ctx context.Context, p *project, by *itxv1.Envelope, path string) (found bool, err error) {
	_, err = s.update(ctx, p, path, func(current *secret) (*change, error) {
		if found = current != nil; !found {
			return nil, nil
		}
		return &change{event: processor.Event(secretDeleted, &egressv1.SecretNotice{Path: current.info().GetPath()}), by: by, essential: true}, nil
	})
	return found, err
}

// ListSecrets implements [egressv1.EgressServiceServer].
func (s *Service) ListSecrets(ctx context.Context, request *egressv1.ListSecretsRequest) (*egressv1.ListSecretsResponse, error) {
	p, err := s.admitted(ctx)
	if err != nil {
		return nil, err
	}
	n := namerOf(auth.From(ctx))
	var list []*egressv1.Secret
	room, space := paging.Limit(request.GetLimit()), maxPageBytes
	for _, prefix := range []string{projectSecrets, home} {
		after := max(prefix, request.GetAfter())
		if !strings.HasPrefix(after, prefix) {
			continue
		}
		prefix, after = absolute(prefix, n.at.GetBase()), absolute(after, n.at.GetBase())
		for more := true; more && room > 0 && space > 0; {
			paths, err := s.indexed(ctx, p.id, prefix, after)
			if err != nil {
				return nil, err
			}
			records, err := readEach[egressv1.SecretRecord](ctx, s.journal, p.id, paths, secretKey)
			if err != nil {
				return nil, err
			}
			for _, after = range paths {
				if info := records[after].GetSecret(); info != nil && n.mayName(info) && room > 0 && space > 0 {
					if n.confined { // It is not told of other contexts.
						info.SharedWith = slices.DeleteFunc(info.SharedWith, func(id string) bool { return !n.within(id) })
					}
					list, room, space = append(list, info), room-1, space-proto.Size(info)
				}
			}
			more = len(paths) == recordsPage
		}
	}
	return &egressv1.ListSecretsResponse{Secrets: list}, s.usage.fill(ctx, p.id, list)
}

package secrets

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
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress/records"
)

const maxMaterialBytes = 64 << 10

// A Draft is a secret that is yet to be stored.
type Draft struct {
	Info     *egressv1.Secret
	Material *egressv1.Material
	// IfMatch is as in [egressv1.SetSecretRequest].
	IfMatch string
}

func (s *Secret) draft() Draft {
	return Draft{Info: proto.CloneOf(s.Info()), Material: proto.CloneOf(s.material)}
}

// checkReplaces returns an error unless the secret at the draft's path, which may be nil, is the one that it expects.
func (d Draft) checkReplaces(current *Secret) error {
	var revision string
	if current != nil {
		revision = current.record.GetRevision()
	}
	return validate.IfMatch(d.IfMatch, revision, "the secret "+d.Info.GetPath())
}

// Set stores a secret, or replaces it, and returns what can be read of it.
func (p *Project) Set(ctx context.Context, caller *itxv1.Envelope, request *egressv1.SetSecretRequest) (_ *egressv1.Secret, err error) {
	d := Draft{IfMatch: request.GetIfMatch()}
	if d.Info, err = Describe(request, caller.GetOrigin()); err != nil {
		return nil, err
	}
	if d.Material, err = materialOf(request); err != nil {
		return nil, err
	}
	if request.GetRefresh() != nil {
		err = p.setRefresh(ctx, caller, request.GetRefresh(), d)
	}
	if d.Info.Aws = request.GetAws(); err == nil && request.GetAws() != nil {
		err = checkAWS(d)
	}
	if err != nil {
		return nil, err
	}
	return d.Info, p.put(ctx, caller, d)
}

// Describe validates a request, and returns the fields of the secret that say where it is and where it may go.
func Describe(request *egressv1.SetSecretRequest, at *itxv1.Scope) (*egressv1.Secret, error) {
	if request.GetVerifyOnly() != (len(request.GetOrigins()) == 0) {
		return nil, errs.BadRequest.Errorf(`origins must say where the secret may be sent, such as "https://api.example.com"; one that only verifies webhooks has verifyOnly instead`)
	}
	path := request.GetPath()
	info := &egressv1.Secret{Path: path, AbsolutePath: absolute(path, at.GetBase()), SharedWith: sortedSet(request.GetSharedWith()), Places: sortedSet(request.GetPlaces())}
	if err := cmp.Or(CheckPath(path), CheckPath(info.GetAbsolutePath())); err != nil {
		return nil, err
	}
	if strings.HasPrefix(path, contextPrefix) {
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
		if ident.Parse(id).Project() != at.GetProject() {
			return nil, errs.BadRequest.Errorf("sharedWith has %.100q, which is not the id of a context in this project; `describe()` gives a context's id", id)
		}
	}
	if info.Places == nil {
		info.Places = []string{placeholder.Headers}
	}
	info.PublicFields = sortedSet(request.GetPublicFields())
	return info, checkPublicFields(request)
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func materialOf(request *egressv1.SetSecretRequest) (*egressv1.Material, error) {
	given, refresh := value.Value(strings.TrimSpace(request.GetMaterial())), request.GetRefresh()
	material := &egressv1.Material{Json: string(given)}
	switch {
	case len(given) > maxMaterialBytes:
		return nil, errs.LimitExceeded.Errorf("the material has %d bytes, and the limit is %d (64 KiB)", len(given), maxMaterialBytes)
	case refresh == nil && (given == "" || given == `""`):
		return nil, errs.BadRequest.Errorf("material is empty; give the secret's text, or an object of its fields")
	case given != "" && !given.IsString() && !given.IsObject():
		return nil, errs.BadRequest.Errorf("material must be a string or an object")
	}
	return material, nil
}

// newRecord returns a new revision of a secret, sealed.
func (p *Project) newRecord(d Draft) (*egressv1.SecretRecord, error) {
	d.Info.UpdatedAt = timestamppb.New(time.Now().Truncate(time.Millisecond))
	record := &egressv1.SecretRecord{Secret: d.Info, Revision: ident.New("")}
	return record, p.store.keys.Seal(p.id, record, d.Material)
}

func (p *Project) put(ctx context.Context, by *itxv1.Envelope, d Draft) error {
	_, err := p.update(ctx, d.Info.GetAbsolutePath(), func(current *Secret) (*change, error) {
		record, err := p.newRecord(d)
		return &change{record: record, event: processor.Event(secretSet, d.Info), by: by}, cmp.Or(err, d.checkReplaces(current))
	})
	return err
}

// Delete removes a secret, or returns NOT_FOUND.
func (p *Project) Delete(ctx context.Context, caller *itxv1.Envelope, path string) error {
	if err := CheckPath(path); err != nil {
		return err
	}
	found, err := p.remove(ctx, caller, absolute(path, caller.GetOrigin().GetBase()))
	if err == nil && !found {
		return errs.NotFound.Errorf("there is no secret %q here; `secrets.list()` shows those that there are", path)
	}
	return err
}

func (p *Project) remove(ctx context.Context, by *itxv1.Envelope, path string) (found bool, err error) {
	_, err = p.update(ctx, path, func(current *Secret) (*change, error) {
		found = current != nil
		if !found {
			return nil, nil
		}
		return &change{event: processor.Event(secretDeleted, &egressv1.SecretNotice{Path: current.Info().GetPath()}), by: by, essential: true}, nil
	})
	return found, err
}

// List returns a page of the secrets that a caller may use: the project's, then its own context's, or else all.
func (p *Project) List(ctx context.Context, caller *itxv1.Envelope, request *egressv1.ListSecretsRequest) ([]*egressv1.Secret, error) {
	var list []*egressv1.Secret
	r, limit, size := requesterOf(caller), paging.Limit(request.GetLimit()), 0
	full := func() bool { return len(list) >= limit || size >= records.MaxListBytes }
	prefixes := []string{projectSecrets, contextPrefix}
	if request.GetAll() {
		if r.confined {
			return nil, errs.Forbidden.Errorf("confined code cannot list the secrets of other contexts")
		}
		prefixes = []string{"/"}
	}
	for _, prefix := range prefixes {
		after := max(prefix, request.GetAfter())
		if !strings.HasPrefix(after, prefix) {
			continue
		}
		prefix, after = absolute(prefix, r.at.GetBase()), absolute(after, r.at.GetBase())
		for more := true; more && !full(); {
			paths, err := p.paths(ctx, prefix, after)
			if err != nil {
				return nil, err
			}
			stored, err := records.Read[egressv1.SecretRecord](ctx, p.store.journal, p.id, paths, secretKey)
			if err != nil {
				return nil, err
			}
			for _, after = range paths {
				if info := stored[after].GetSecret(); info != nil && r.mayUse(info) && !full() {
					info.Revision, info.HasFields = stored[after].GetRevision(), p.hasFields(stored[after])
					if r.confined { // Confined code does not learn the ids of other contexts.
						info.SharedWith = slices.DeleteFunc(info.SharedWith, func(id string) bool { return !r.within(id) })
					}
					list, size = append(list, info), size+proto.Size(info)
				}
			}
			more = len(paths) == records.PageSize
		}
	}
	return list, p.store.usage.fill(ctx, p.id, list)
}

// hasFields reports whether a record can be opened, and its material is an object.
func (p *Project) hasFields(record *egressv1.SecretRecord) bool {
	material, err := p.store.keys.Open(p.id, record)
	return err == nil && value.Value(material.GetJson()).IsObject()
}

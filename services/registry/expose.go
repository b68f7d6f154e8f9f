package registry

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/apphost"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/services/registry/capability"
)

const (
	exposed   = processor.TypePrefix + "capability-host/http-exposed"
	unexposed = processor.TypePrefix + "capability-host/http-unexposed"

	maxExposures = 1000 // of a context
	shareTTL     = time.Hour
)

func ingressOf(n *node) string { return streampath.Join(n.scope.GetBase(), "itx/ingress") }

func exposureKey(n *node, app string) string { return streampath.Record(ingressOf(n), "app/"+app) }

// exposure returns what a context serves as an app, or nil.
func (s *Service) exposure(ctx context.Context, n *node, app string) (*registryv1.Exposure, error) {
	exposure := new(registryv1.Exposure)
	if found, err := s.journal.ReadRecord(ctx, n.scope.GetProject(), exposureKey(n, app), exposure); err != nil || !found {
		return nil, err
	}
	return exposure, nil
}

func (s *Service) exposures(ctx context.Context, n *node) (all []*registryv1.Exposure, err error) {
	found, err := s.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: n.scope.GetProject(), Prefix: exposureKey(n, ""), Limit: maxExposures})
	for _, record := range found.GetRecords() {
		exposure := new(registryv1.Exposure)
		if err := proto.Unmarshal(record.GetValue(), exposure); err != nil {
			return nil, err
		}
		exposure.Url = s.urlOf(n, exposure)
		all = append(all, exposure)
	}
	return all, err
}

func (s *Service) urlOf(n *node, exposure *registryv1.Exposure) string {
	return s.apps.Origin(n.scope.GetContext(), apphost.App(exposure.GetPath())) + "/"
}

// enterIngress is enter for the verbs of HTTP ingress, which are all an owner's.
func (s *Service) enterIngress(ctx context.Context, ref string, verb ...string) (*node, error) {
	n, grant, err := s.enter(ctx, ref, verb...)
	if err == nil && s.apps == nil {
		err = errs.Unavailable.Errorf("the registry does not know where the gateway serves apps; start each process with --apps-url")
	}
	if err != nil {
		return nil, err
	}
	return n, auth.RequireOwner(grant, "exposing HTTP")
}

type exposureRequest interface {
	at
	GetRef() string
}

// An exposureChange returns what is to become of the exposure at a path. Nil stands for none.
type exposureChange func(n *node, path []string, current *registryv1.Exposure) (*registryv1.Exposure, error)

func (s *Service) changeExposure(ctx context.Context, request exposureRequest, verb []string, change exposureChange) (*node, *registryv1.Exposure, error) {
	n, err := s.enterIngress(ctx, request.GetRef(), verb...)
	if err != nil {
		return nil, nil, err
	}
	path, err := s.pathOf(request)
	if err != nil {
		return nil, nil, err
	}
	lock := &s.exposing[shard.Of(n.scope.GetContext())%len(s.exposing)]
	lock.Lock()
	defer lock.Unlock()
	app := apphost.App(path)
	before, err := s.exposure(ctx, n, app)
	if err != nil {
		return nil, nil, err
	}
	after, err := change(n, path, proto.CloneOf(before))
	if err != nil || proto.Equal(before, after) {
		return n, after, err
	}
	var commit *streamsv1.CommitRequest
	if hold := streampath.Hold(n.scope.GetBase(), "app:"+app); after == nil {
		commit = commitOf(ctx, unexposed, before)
		commit.DeleteRecords = []string{exposureKey(n, app), hold}
	} else {
		commit = commitOf(ctx, exposed, after)
		commit.Records = []*streamsv1.Record{processor.Record(exposureKey(n, app), after), {Key: hold}}
	}
	commit.Namespace, commit.Path = n.scope.GetProject(), ingressOf(n)
	_, err = s.journal.Write(ctx, n.fold.Tenure(), commit)
	return n, after, err
}

// orNewExposure returns current, or else a private exposure of a path that something answers.
func (s *Service) orNewExposure(ctx context.Context, n *node, path []string, current *registryv1.Exposure) (*registryv1.Exposure, error) {
	if current != nil {
		return current, nil
	}
	c := &call{grant: auth.Installed(nil, n.scope.GetProject()), origin: n, path: append(slices.Clip(path), capability.Fetch)}
	if _, found := s.lookup(c, 0); !found {
		c.path = path
		return nil, s.miss(c, passage{})
	}
	all, err := s.exposures(ctx, n)
	if err == nil && len(all) >= maxExposures {
		err = errs.LimitExceeded.Errorf("the context exposes %d capabilities, which is the limit; revoke one with expose.revoke", maxExposures)
	}
	return &registryv1.Exposure{Name: dotted(path), Path: path, Id: ident.New("app_")}, err
}

// Expose implements [registryv1.RegistryServiceServer].
func (s *Service) Expose(ctx context.Context, request *registryv1.ExposeRequest) (*registryv1.ExposeResponse, error) {
	n, exposure, err := s.changeExposure(ctx, request, []string{"expose"}, func(n *node, path []string, e *registryv1.Exposure) (_ *registryv1.Exposure, err error) {
		if e, err = s.orNewExposure(ctx, n, path, e); err == nil {
			e.Public = request.GetPublic()
		}
		return e, err
	})
	if err != nil {
		return nil, err
	}
	return &registryv1.ExposeResponse{Url: s.urlOf(n, exposure)}, nil
}

// Unexpose implements [registryv1.RegistryServiceServer].
func (s *Service) Unexpose(ctx context.Context, request *registryv1.UnexposeRequest) (*registryv1.UnexposeResponse, error) {
	_, _, err := s.changeExposure(ctx, request, []string{"expose", "revoke"}, func(_ *node, path []string, e *registryv1.Exposure) (*registryv1.Exposure, error) {
		if e == nil {
			return nil, errs.NotFound.Errorf("this context does not expose %q; expose.list() shows what it does", dotted(path))
		}
		return nil, nil
	})
	return &registryv1.UnexposeResponse{}, err
}

// ListExposures implements [registryv1.RegistryServiceServer].
func (s *Service) ListExposures(ctx context.Context, request *registryv1.ListExposuresRequest) (*registryv1.ListExposuresResponse, error) {
	n, err := s.enterIngress(ctx, request.GetRef(), "expose", "list")
	if err != nil {
		return nil, err
	}
	all, err := s.exposures(ctx, n)
	return &registryv1.ListExposuresResponse{Exposures: paging.Of(all, (*registryv1.Exposure).GetName, request.GetAfter(), request.GetLimit())}, err
}

// sharePurpose binds the seal of a link, which holds its expiry, to one exposure.
func sharePurpose(exposure *registryv1.Exposure) string { return "share " + exposure.GetId() }

// ShareUrl implements [registryv1.RegistryServiceServer].
func (s *Service) ShareUrl(ctx context.Context, request *registryv1.ShareUrlRequest) (*registryv1.ShareUrlResponse, error) { //nolint:revive // The RPC's name.
	n, exposure, err := s.changeExposure(ctx, request, []string{"shareUrl"}, func(n *node, path []string, e *registryv1.Exposure) (*registryv1.Exposure, error) {
		return s.orNewExposure(ctx, n, path, e)
	})
	if err != nil {
		return nil, err
	}
	expiry := time.Now().Add(cmp.Or(time.Duration(request.GetTtlSeconds())*time.Second, shareTTL))
	sealed, err := s.vault.Seal(ctx, &egressv1.SealRequest{Purpose: sharePurpose(exposure), Data: binary.AppendVarint(nil, expiry.UnixMilli())})
	return &registryv1.ShareUrlResponse{Url: s.urlOf(n, exposure) + "?" + apphost.ShareParameter + "=" + base64.RawURLEncoding.EncodeToString(sealed.GetSealed())}, err
}

// isShared reports whether text is the seal of a link to an exposure that has not expired.
func (s *Service) isShared(ctx context.Context, exposure *registryv1.Exposure, text string) (bool, error) {
	sealed, malformed := base64.RawURLEncoding.DecodeString(text)
	opened, err := s.vault.Unseal(ctx, &egressv1.UnsealRequest{Purpose: sharePurpose(exposure), Sealed: sealed})
	if malformed != nil || errs.Is(err, errs.Forbidden) {
		return false, nil //nolint:nilerr // It is no seal.
	}
	expiry, _ := binary.Varint(opened.GetData())
	return time.Now().UnixMilli() < expiry, err
}

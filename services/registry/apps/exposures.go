// Package apps serves capabilities over HTTP: it keeps what each context exposes, and admits and dispatches visits.
package apps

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
	"github.com/itx/itx/internal/names/apphost"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

const (
	exposed   = tree.HostEvents + "http-exposed"
	unexposed = tree.HostEvents + "http-unexposed"

	maxExposures = 1000 // of a context
	shareTTL     = time.Hour
)

// Exposures serves the RPCs that expose capabilities over HTTP and make links to them.
type Exposures struct {
	Tree  *tree.Tree
	Rules *dispatch.Rules
	// Pattern says where the gateway serves apps. It is nil if that is not known.
	Pattern *apphost.Pattern
	Vault   egressv1.VaultServiceClient
	Links   Links

	changing tree.Locks // by context
}

// Links ties each shared link to the token that made it.
type Links interface {
	// NewLink returns the id of a link that the caller shares, which may be "".
	NewLink(ctx context.Context, project, name string, expires time.Time) (id string, err error)
	// LinkStands reports whether the link with an id has not ended with its maker.
	LinkStands(ctx context.Context, project, id string) (bool, error)
}

func ingressOf(n *tree.Node) string { return streampath.Join(n.Scope().GetBase(), "itx/ingress") }

func exposureKey(n *tree.Node, app string) string { return streampath.Record(ingressOf(n), "app/"+app) }

// exposure returns what a context serves as an app, or nil.
func (x *Exposures) exposure(ctx context.Context, n *tree.Node, app string) (*registryv1.Exposure, error) {
	exposure := new(registryv1.Exposure)
	if found, err := x.Tree.Journal.ReadRecord(ctx, n.Scope().GetProject(), exposureKey(n, app), exposure); err != nil || !found {
		return nil, err
	}
	return exposure, nil
}

func (x *Exposures) exposures(ctx context.Context, n *tree.Node) (all []*registryv1.Exposure, err error) {
	all, err = tree.ReadRecords[registryv1.Exposure](ctx, x.Tree.Journal, &streamsv1.ReadRecordsRequest{Namespace: n.Scope().GetProject(), Prefix: exposureKey(n, ""), Limit: maxExposures})
	for _, exposure := range all {
		exposure.Url = x.urlOf(n, exposure)
	}
	return all, err
}

func (x *Exposures) urlOf(n *tree.Node, exposure *registryv1.Exposure) string {
	return x.Pattern.Origin(n.ID(), apphost.App(exposure.GetPath())) + "/"
}

// enter is [tree.Tree.Enter] for these RPCs, which only an owner may make.
func (x *Exposures) enter(ctx context.Context, ref string, verb ...string) (*tree.Node, error) {
	n, grant, err := x.Tree.Enter(ctx, ref, verb...)
	if err == nil && x.Pattern == nil {
		err = errs.Unavailable.Errorf("the registry does not know where the gateway serves apps; start each process with --apps-url")
	}
	if err != nil {
		return nil, err
	}
	return n, auth.RequireOwner(grant, "exposing HTTP")
}

type exposureRequest interface {
	dispatch.PathRequest
	GetRef() string
}

// An exposureChange returns the new exposure at a path, given the current one. Either may be nil.
type exposureChange func(n *tree.Node, path []string, current *registryv1.Exposure) (*registryv1.Exposure, error)

func (x *Exposures) change(ctx context.Context, request exposureRequest, verb []string, change exposureChange) (*tree.Node, *registryv1.Exposure, error) {
	n, err := x.enter(ctx, request.GetRef(), verb...)
	if err != nil {
		return nil, nil, err
	}
	path, err := dispatch.PathOf(request)
	if err != nil {
		return nil, nil, err
	}
	defer x.changing.Lock(n.ID())()
	app := apphost.App(path)
	before, err := x.exposure(ctx, n, app)
	if err != nil {
		return nil, nil, err
	}
	after, err := change(n, path, proto.CloneOf(before))
	if err != nil || proto.Equal(before, after) {
		return n, after, err
	}
	var commit *streamsv1.CommitRequest
	if hold := streampath.Hold(n.Scope().GetBase(), "app:"+app); after == nil {
		commit = tree.EssentialCommit(ctx, unexposed, before)
		commit.DeleteRecords = []string{exposureKey(n, app), hold}
	} else {
		commit = tree.Commit(ctx, exposed, after)
		commit.Records = []*streamsv1.Record{processor.Record(exposureKey(n, app), after), {Key: hold}}
	}
	commit.Namespace, commit.Path = n.Scope().GetProject(), ingressOf(n)
	_, err = x.Tree.Journal.Write(ctx, n.Tenure(), commit)
	return n, after, err
}

// orNew returns current, or else a private exposure of a path that something answers.
func (x *Exposures) orNew(ctx context.Context, n *tree.Node, path []string, current *registryv1.Exposure) (*registryv1.Exposure, error) {
	if current != nil {
		return current, nil
	}
	c := &dispatch.Call{Grant: auth.Installed(nil, n.Scope().GetProject()), Origin: n, Path: append(slices.Clip(path), capability.Fetch)}
	if !x.Rules.Lookup(c).Found() {
		c.Path = path
		return nil, x.Rules.Miss(c, dispatch.Route{})
	}
	all, err := x.exposures(ctx, n)
	if err == nil && len(all) >= maxExposures {
		err = errs.LimitExceeded.Errorf("the context exposes %d capabilities, which is the limit; revoke one with expose.revoke", maxExposures)
	}
	return &registryv1.Exposure{Name: dispatch.Dotted(path), Path: path, Id: ident.New("app_")}, err
}

// Expose implements [registryv1.RegistryServiceServer].
func (x *Exposures) Expose(ctx context.Context, request *registryv1.ExposeRequest) (*registryv1.ExposeResponse, error) {
	n, exposure, err := x.change(ctx, request, []string{"expose"}, func(n *tree.Node, path []string, e *registryv1.Exposure) (_ *registryv1.Exposure, err error) {
		if e, err = x.orNew(ctx, n, path, e); err == nil {
			e.Public = request.GetPublic()
		}
		return e, err
	})
	if err != nil {
		return nil, err
	}
	return &registryv1.ExposeResponse{Url: x.urlOf(n, exposure)}, nil
}

// Unexpose implements [registryv1.RegistryServiceServer].
func (x *Exposures) Unexpose(ctx context.Context, request *registryv1.UnexposeRequest) (*registryv1.UnexposeResponse, error) {
	_, _, err := x.change(ctx, request, []string{"expose", "revoke"}, func(_ *tree.Node, path []string, e *registryv1.Exposure) (*registryv1.Exposure, error) {
		if e == nil {
			return nil, errs.NotFound.Errorf("this context does not expose %q; expose.list() shows what it does", dispatch.Dotted(path))
		}
		return nil, nil
	})
	return &registryv1.UnexposeResponse{}, err
}

// ListExposures implements [registryv1.RegistryServiceServer].
func (x *Exposures) ListExposures(ctx context.Context, request *registryv1.ListExposuresRequest) (*registryv1.ListExposuresResponse, error) {
	n, err := x.enter(ctx, request.GetRef(), "expose", "list")
	if err != nil {
		return nil, err
	}
	all, err := x.exposures(ctx, n)
	return &registryv1.ListExposuresResponse{Exposures: paging.Of(all, (*registryv1.Exposure).GetName, request.GetAfter(), request.GetLimit())}, err
}

// sharePurpose binds the seal of a link, which holds its expiry and its id, to one exposure.
func sharePurpose(exposure *registryv1.Exposure) string { return "share " + exposure.GetId() }

// ShareUrl implements [registryv1.RegistryServiceServer].
func (x *Exposures) ShareUrl(ctx context.Context, request *registryv1.ShareUrlRequest) (*registryv1.ShareUrlResponse, error) { //nolint:revive // The RPC's name.
	n, exposure, err := x.change(ctx, request, []string{"shareUrl"}, func(n *tree.Node, path []string, e *registryv1.Exposure) (*registryv1.Exposure, error) {
		return x.orNew(ctx, n, path, e)
	})
	if err != nil {
		return nil, err
	}
	expiry := time.Now().Add(cmp.Or(time.Duration(request.GetTtlSeconds())*time.Second, shareTTL))
	id, err := x.Links.NewLink(ctx, n.Scope().GetProject(), exposure.GetName(), expiry)
	if err != nil {
		return nil, err
	}
	sealed, err := x.Vault.Seal(ctx, &egressv1.SealRequest{Purpose: sharePurpose(exposure), Data: append(binary.AppendVarint(nil, expiry.UnixMilli()), id...)})
	return &registryv1.ShareUrlResponse{Url: x.urlOf(n, exposure) + "?" + apphost.ShareParameter + "=" + base64.RawURLEncoding.EncodeToString(sealed.GetSealed())}, err
}

// isShared reports whether text is the seal of a link to an exposure that has not ended.
func (x *Exposures) isShared(ctx context.Context, n *tree.Node, exposure *registryv1.Exposure, text string) (bool, error) {
	sealed, malformed := base64.RawURLEncoding.DecodeString(text)
	opened, err := x.Vault.Unseal(ctx, &egressv1.UnsealRequest{Purpose: sharePurpose(exposure), Sealed: sealed})
	if malformed != nil || errs.Is(err, errs.Forbidden) {
		return false, nil //nolint:nilerr // It is not a link of ours.
	}
	expiry, size := binary.Varint(opened.GetData())
	if err != nil || time.Now().UnixMilli() >= expiry {
		return false, err
	}
	return x.Links.LinkStands(ctx, n.Scope().GetProject(), string(opened.GetData()[size:]))
}

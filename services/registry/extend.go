package registry

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/stored"
)

const (
	// maxChain bounds the contexts from a project down to one of its descendants.
	maxChain = 32
	// defaultIdleTTL is how long a context with no name may be idle.
	defaultIdleTTL = 7 * 24 * time.Hour
)

// treeKey returns the key of the record that lists the context with a base. Those of its descendants
// come right after it.
func treeKey(base string) string { return "context" + base }

// childrenOf returns the path under which the bases of a context's children lie.
func childrenOf(base string) string { return streampath.Join(base, "") }

// nameKey returns the key of the record that says which child of a context has a name.
func nameKey(parent, name string) string { return streampath.Record(journalOf(parent), "child/"+name) }

// childNamed returns the id of the child that has a name, or "".
func (s *Service) childNamed(ctx context.Context, parent *node, name string) (string, error) {
	var child registryv1.ContextInfo
	_, err := s.journal.ReadRecord(ctx, parent.scope.GetProject(), nameKey(parent.scope.GetContext(), name), &child)
	return child.GetId(), err
}

// A childRequest asks for a child context.
type childRequest interface {
	GetName() string
	GetIdleTtlMs() int64
}

func wantedBy(request childRequest) *registryv1.ContextCreated {
	wanted := &registryv1.ContextCreated{Name: request.GetName(), IdleTtlMs: request.GetIdleTtlMs()}
	if wanted.GetName() == "" && wanted.GetIdleTtlMs() == 0 {
		wanted.IdleTtlMs = defaultIdleTTL.Milliseconds()
	}
	return wanted
}

// Extend implements [registryv1.RegistryServiceServer].
func (s *Service) Extend(ctx context.Context, request *registryv1.ExtendRequest) (*registryv1.ExtendResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	wanted := wantedBy(request)
	if parent := value.Value(request.GetParent()); stored.IsAddress(parent) {
		if wanted.WorkerParent, err = s.workerParent(ctx, n, grant, parent); err != nil {
			return nil, errs.From(err).Prefixf("parent")
		}
	} else if parent != "" && parent != value.Null {
		checker, ok := s.entrypoints[capability.RemoteParent].(capability.PropsChecker)
		if !ok {
			return nil, errs.BadRequest.Errorf("this server cannot reach a remote parent")
		}
		if err := checker.CheckProps(auth.With(ctx, auth.At(auth.From(ctx), n.scope)), parent); err != nil {
			return nil, errs.From(err).Prefixf("parent")
		}
		wanted.RemoteParent = &registryv1.Loopback{Entrypoint: capability.RemoteParent, Props: string(parent)}
	}
	child, err := s.child(ctx, n, grant, wanted)
	if err != nil {
		return nil, err
	}
	return &registryv1.ExtendResponse{Context: child.info}, nil
}

// Narrow implements [registryv1.RegistryServiceServer].
func (s *Service) Narrow(ctx context.Context, request *registryv1.NarrowRequest) (*registryv1.NarrowResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	for i, path := range request.GetAllow() {
		if err := s.checkEntryPath(path.GetItems()); err != nil {
			return nil, errs.From(err).Prefixf("allow[%d]", i)
		}
	}
	wanted := wantedBy(request)
	wanted.Narrow = s.newGuard(n, grant, &registryv1.Guard{Kind: narrowKind, Allow: request.GetAllow()}, request.GetAllow()...)
	child, err := s.child(ctx, n, grant, wanted)
	if err != nil {
		return nil, err
	}
	return &registryv1.NarrowResponse{Context: child.info}, nil
}

// child returns the child that has the wanted name, or else makes one. It takes over wanted.
func (s *Service) child(ctx context.Context, parent *node, grant *itxv1.Grant, wanted *registryv1.ContextCreated) (*node, error) {
	if name := wanted.GetName(); name != "" {
		if _, isID := ident.ProjectOf(name); isID && name != ident.Global || strings.ContainsFunc(name, unicode.IsControl) {
			return nil, errs.BadRequest.Errorf("the name %q looks like an id or has a control character; choose another", name)
		}
		naming := &s.naming[xxhash.Sum64String(parent.scope.GetContext()+name)%uint64(len(s.naming))]
		naming.Lock()
		defer naming.Unlock()
		id, err := s.childNamed(ctx, parent, name)
		if err != nil {
			return nil, err
		}
		if existing, err := s.find(ctx, parent.scope.GetProject(), id); err == nil {
			s.touch(existing)
			return existing, checkSame(existing, wanted)
		} else if !errors.Is(err, errNoContext) {
			return nil, err
		}
	}
	return s.create(ctx, parent, grant, wanted)
}

// checkSame returns an error unless a context that has the wanted name is as safe as a new one would be.
func checkSame(existing *node, wanted *registryv1.ContextCreated) error {
	sameNarrowing := func(g *registryv1.GuardInstalled) bool {
		keys := func(g *registryv1.GuardInstalled) (keys []string) {
			for _, path := range g.GetCanonical() {
				keys = append(keys, keyOf(path.GetItems()))
			}
			slices.Sort(keys)
			return slices.Compact(keys)
		}
		return g.GetGuard().GetKind() == narrowKind && slices.Equal(keys(g), keys(wanted.GetNarrow())) && auth.AsWide(g.GetInstaller(), wanted.GetNarrow().GetInstaller())
	}
	if wanted.GetNarrow() != nil && !slices.ContainsFunc(existing.guards(), sameNarrowing) {
		return errs.Conflict.Errorf("the context %q exists, and is not narrowed to the same paths; choose another name, or delete it", wanted.GetName())
	}
	if wanted.GetRemoteParent() != nil && !proto.Equal(wanted.GetRemoteParent(), existing.created.GetRemoteParent()) ||
		wanted.GetWorkerParent() != nil && !proto.Equal(wanted.GetWorkerParent(), existing.created.GetWorkerParent()) {
		return errs.Conflict.Errorf("the context %q exists, and has another parent; choose another name, or delete it", wanted.GetName())
	}
	return nil
}

// create makes a context, with the entries that it has from the start.
func (s *Service) create(ctx context.Context, parent *node, grant *itxv1.Grant, created *registryv1.ContextCreated, entries ...*registryv1.CapabilityProvided) (*node, error) {
	if parent.depth() >= maxChain {
		return nil, errs.LimitExceeded.Errorf("the chain of contexts is %d deep, which is the limit; extend one nearer the project", maxChain)
	}
	project, tenure, now := parent.scope.GetProject(), parent.fold.Tenure(), time.Now()
	created.Id, created.Parent, created.Creator = ident.NewContext(project), parent.scope.GetContext(), auth.Installed(grant, project)
	if !created.GetHosted() {
		created.Base = childrenOf(parent.scope.GetBase()) + "contexts/" + created.GetId()
	}

	commit := commitOf(ctx, contextCreated, created)
	commit.Namespace, commit.Path = project, journalOf(created.GetId())
	commit.Events[0].IdempotencyKey = createdKey
	info := infoOf(created, timestamppb.New(now))
	commit.Records = append(commit.Records, processor.Record(treeKey(created.GetBase()), info))
	for _, entry := range entries {
		commit.Events = append(commit.Events, processor.Event(capabilityProvided, entry))
	}
	if parent.mortal && !streampath.Under(created.GetBase(), parent.scope.GetBase()) {
		// Its data would outlast a parent that expired.
		commit.Records = append(commit.Records, &streamsv1.Record{Key: streampath.Hold(parent.scope.GetBase(), created.GetId())})
	}
	if created.GetName() != "" && !created.GetHosted() {
		commit.Records = append(commit.Records, processor.Record(nameKey(created.GetParent(), created.GetName()), info))
	}
	if created.GetIdleTtlMs() > 0 {
		commit.Due = append(commit.Due, tenure.Due(now.Add(idleTTL(created)), expireWork, project, created.GetId()))
	}
	if _, err := s.journal.Write(ctx, tenure, commit); err != nil {
		return nil, err
	}
	child, err := s.load(ctx, tenure, project, created.GetId())
	if errors.Is(err, errNoContext) {
		return nil, notFound(created.GetParent()) // It was deleted meanwhile.
	}
	if err == nil {
		child.used.Store(now.UnixMilli())
		child.saved.Store(now.UnixMilli())
	}
	return child, err
}

// createdKey is the idempotency key of the event that begins a context's journal.
const createdKey = "itx:created"

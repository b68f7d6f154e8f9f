package tree

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"
	"unicode"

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
	"github.com/itx/itx/services/registry/dispatch"
)

const (
	// maxChain bounds the contexts from a project down to one of its descendants.
	maxChain = 32
	// createdKey is the idempotency key of the event that begins a context's journal.
	createdKey = "itx:created"
)

// NewProvisionID returns the id for a new provision.
func NewProvisionID() string { return ident.New("prv_") }

// NewGuardID returns the id for a new guard.
func NewGuardID() string { return ident.New("grd_") }

// Child returns the child that has the wanted name, or else makes one. It takes over wanted. A new child has the gates from its
// first moment.
func (t *Tree) Child(ctx context.Context, parent *Node, grant *itxv1.Grant, wanted *registryv1.ContextCreated, gates ...*registryv1.GuardInstalled) (*Node, error) {
	if name := wanted.GetName(); name != "" {
		if err := CheckName(name); err != nil {
			return nil, err
		}
		defer t.names.Lock(parent.ID() + name)()
		existing, err := t.childNamed(ctx, parent, name)
		if err != nil {
			return nil, err
		}
		if existing != nil {
			t.Touch(existing)
			return existing, dispatch.CheckReuse(existing, wanted)
		}
	} else if key := auth.From(ctx).GetCallKey(); key != "" {
		// A durable run that makes the call again gets the same child.
		wanted.Id = ident.DerivedContext(parent.scope.GetProject(), parent.ID()+key)
		defer t.names.Lock(wanted.GetId())()
		if existing, err := t.Find(ctx, wanted.GetId()); err != nil || existing != nil {
			return existing, err
		}
	}
	return t.create(ctx, parent, grant, wanted, eventsOf(GuardInstalled, gates))
}

// CheckName returns an error unless a context may have a name.
func CheckName(name string) error {
	if kind := ident.Parse(name).Kind; kind == ident.KindProject || kind == ident.KindChild || strings.ContainsFunc(name, unicode.IsControl) {
		return errs.BadRequest.Errorf("the name %q looks like an id or has a control character; choose another", name)
	}
	return nil
}

// BaseOfChild returns the base that a new child of a context gets.
func BaseOfChild(parent *itxv1.Scope, id string) string {
	return childrenOf(parent.GetBase()) + "contexts/" + id
}

func eventsOf[P proto.Message](eventType string, payloads []P) (events []*streamsv1.EventInput) {
	for _, payload := range payloads {
		events = append(events, processor.Event(eventType, payload))
	}
	return events
}

// create makes a context. events follow the first of its journal, in the same commit.
func (t *Tree) create(ctx context.Context, parent *Node, grant *itxv1.Grant, created *registryv1.ContextCreated, events []*streamsv1.EventInput) (*Node, error) {
	if len(parent.scope.GetLineage()) >= maxChain {
		return nil, errs.LimitExceeded.Errorf("the chain of contexts is %d deep, which is the limit; extend one nearer the project", maxChain)
	}
	project, tenure, now := parent.scope.GetProject(), parent.Tenure(), time.Now()
	created.Id, created.Parent, created.Creator = cmp.Or(created.GetId(), ident.NewContext(project)), parent.ID(), auth.Installed(grant, project)
	if !created.GetHosted() {
		created.Base = BaseOfChild(parent.scope, created.GetId())
	}

	commit := firstCommit(ctx, project, created)
	info := infoOf(created, timestamppb.New(now))
	commit.Records = append(commit.Records, processor.Record(baseKey(created.GetBase()), info))
	commit.Events = append(commit.Events, events...)
	if parent.expires && !streampath.Under(created.GetBase(), parent.scope.GetBase()) {
		// Its data would outlast a parent that expired, so it keeps the parent from expiring.
		commit.Records = append(commit.Records, &streamsv1.Record{Key: streampath.Hold(parent.scope.GetBase(), created.GetId())})
	}
	if created.GetName() != "" && !created.GetHosted() {
		commit.Records = append(commit.Records, processor.Record(nameKey(created.GetParent(), created.GetName()), info))
	}
	if created.GetIdleTtlMs() > 0 {
		commit.Due = append(commit.Due, tenure.Due(now.Add(idleTTL(created)), expireWork, project, created.GetId()))
	}
	if _, err := t.Journal.Write(ctx, tenure, commit); err != nil {
		return nil, err
	}
	child, err := t.load(ctx, tenure, project, created.GetId())
	if errors.Is(err, errNeverCreated) {
		return nil, NotFound(created.GetParent()) // It was deleted meanwhile.
	}
	if err == nil {
		child.used.Store(now.UnixMilli())
		child.saved.Store(now.UnixMilli())
	}
	return child, err
}

// firstCommit returns the commit that begins a context's journal.
func firstCommit(ctx context.Context, project string, created *registryv1.ContextCreated) *streamsv1.CommitRequest {
	commit := Commit(ctx, contextCreated, created)
	commit.Namespace, commit.Path, commit.Events[0].IdempotencyKey = project, JournalOf(created.GetId()), createdKey
	return commit
}

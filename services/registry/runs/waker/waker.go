// Package waker says when a run that waits out of memory should be resumed. Such a run costs it a map entry, and all
// that wait on one stream share a tail. Waking a run too early does no harm: it makes its call again, and waits again.
package waker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// The kinds of wait.
const (
	Sleep    = "sleep"
	Approval = "approval"
	Run      = "run"
	Agent    = "agent"
)

const (
	approvalSettled = processor.TypePrefix + "approval/settled"
)

// Watches reports whether anything but time can end one of the waits.
func Watches(waits []*registryv1.RunWait) bool {
	return slices.ContainsFunc(waits, func(w *registryv1.RunWait) bool { return w.GetKind() != Sleep })
}

// Config is what a [Waker] needs.
type Config struct {
	Streams streamsv1.StreamsServiceClient
	Egress  egressv1.EgressServiceClient
	// Settled reports whether a run has settled or is gone.
	Settled func(ctx context.Context, project, id string) (bool, error)
	// Wake is given a run at most once for each wait. It must not block.
	Wake func(tenure *shard.Tenure, share fair.Share, id string)
}

// A Waker watches for the runs of the projects that one replica holds. It forgets a project when its tenure ends.
type Waker struct {
	config  Config
	mu      sync.Mutex
	watches map[source]*watch
}

// A source is a stream, or with no path a project's runs.
type source struct {
	tenure        *shard.Tenure
	project, path string
}

// A watch has the runs that wait on one source, by the id of the approval or the run that they wait for, or else by "".
type watch struct {
	stop    context.CancelFunc
	opened  chan struct{} // closed once no later event can be missed
	waiters map[string][]waiter
}

type waiter struct {
	run, root string
	types     []string
}

// New returns a waker.
func New(config Config) *Waker { return &Waker{config: config, watches: map[source]*watch{}} }

// AsProject returns a context whose calls are the project's own. With its origin set, no gate stops them.
func AsProject(ctx context.Context, project string) context.Context {
	origin := &itxv1.Scope{Project: project, Context: project, Base: "/", Lineage: []string{project}}
	grant := auth.Installed(nil, project)
	grant.Owner = true
	return auth.With(ctx, &itxv1.Envelope{Grant: grant, Origin: origin})
}

func sourceOf(tenure *shard.Tenure, record *registryv1.RunRecord, wait *registryv1.RunWait) source {
	s := source{tenure, record.GetLineage()[0], wait.GetPath()}
	if wait.GetKind() == Approval {
		s.path = streampath.Approvals
	}
	return s
}

// Add watches for the end of each of a run's waits, and wakes the run if one has ended already.
func (w *Waker) Add(tenure *shard.Tenure, record *registryv1.RunRecord) {
	share := fair.ShareOf(record.GetLineage()[0], record.GetCaller().GetGrant())
	ctx := AsProject(tenure.Context(), share.Project)
	for _, wait := range record.GetWaits() {
		if wait.GetKind() == Sleep {
			continue
		}
		s := sourceOf(tenure, record, wait)
		<-w.join(s, wait.GetId(), waiter{record.GetId(), share.Root, wait.GetEventTypes()})
		if over, err := w.isOver(ctx, s, wait); over || err != nil {
			w.fire(s, wait.GetId(), func(other waiter) bool { return other.run == record.GetId() }, true)
			return
		}
	}
}

// Ending reports whether one of a run's waits is known to be over, so that its call is about to return. An agent's
// stream moves many times before the agent answers, so it tells nothing.
func (w *Waker) Ending(tenure *shard.Tenure, record *registryv1.RunRecord, waits []*registryv1.RunWait) bool {
	return slices.ContainsFunc(waits, func(wait *registryv1.RunWait) bool {
		if wait.GetKind() == Sleep || wait.GetKind() == Agent {
			return false
		}
		s := sourceOf(tenure, record, wait)
		over, err := w.isOver(AsProject(tenure.Context(), s.project), s, wait)
		return over && err == nil
	})
}

// Remove undoes Add.
func (w *Waker) Remove(tenure *shard.Tenure, record *registryv1.RunRecord) {
	for _, wait := range record.GetWaits() {
		w.fire(sourceOf(tenure, record, wait), wait.GetId(), func(other waiter) bool { return other.run == record.GetId() }, false)
	}
}

// Settled wakes the runs that wait for a run.
func (w *Waker) Settled(tenure *shard.Tenure, project, id string) {
	w.fire(source{tenure, project, ""}, id, everyone, true)
}

func everyone(waiter) bool { return true }

func (w *Waker) join(s source, id string, who waiter) (opened <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	current := w.watches[s]
	if current == nil {
		ctx, stop := context.WithCancel(AsProject(s.tenure.Context(), s.project)) //nolint:gosec // fire calls it.
		current = &watch{stop: stop, opened: make(chan struct{}), waiters: map[string][]waiter{}}
		w.watches[s] = current
		go w.follow(ctx, s, current)
	}
	current.waiters[id] = append(current.waiters[id], who)
	return current.opened
}

// fire removes some of the waiters for an id, and wakes them if asked to.
func (w *Waker) fire(s source, id string, which func(waiter) bool, wake bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	current := w.watches[s]
	if current == nil {
		return
	}
	rest := slices.DeleteFunc(current.waiters[id], func(who waiter) bool {
		chosen := which(who)
		if chosen && wake {
			w.config.Wake(s.tenure, fair.Share{Project: s.project, Root: who.root}, who.run)
		}
		return chosen
	})
	if current.waiters[id] = rest; len(rest) == 0 {
		delete(current.waiters, id)
	}
	if len(current.waiters) == 0 {
		delete(w.watches, s)
		current.stop()
	}
}

func (w *Waker) isOver(ctx context.Context, s source, wait *registryv1.RunWait) (bool, error) {
	switch wait.GetKind() {
	case Run:
		return w.config.Settled(ctx, s.project, wait.GetId())
	case Approval:
		found, err := w.config.Egress.GetApproval(ctx, &egressv1.GetApprovalRequest{Ref: s.project, Id: wait.GetId()})
		state := found.GetApproval().GetState()
		return state != "pending" && (state != "approved" || found.GetApproval().GetOutcome() != nil), err
	}
	page, err := w.config.Streams.Read(ctx, &streamsv1.ReadRequest{
		Namespace: s.project, Path: s.path, AfterOffset: wait.GetAfterOffset(), EventTypes: wait.GetEventTypes(), Limit: 1,
	})
	return len(page.GetEvents()) > 0, err
}

// follow serves a watch until it has no waiters or its tenure ends. If its tail fails, it wakes them all.
func (w *Waker) follow(ctx context.Context, s source, own *watch) {
	opened := sync.OnceFunc(func() { close(own.opened) })
	if s.path == "" {
		opened()
		<-ctx.Done()
	} else {
		w.tail(ctx, s, opened)
		opened()
		_ = wait.For(ctx, time.Second) // A tail that keeps failing must not keep its runs busy.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.watches[s] == own {
		delete(w.watches, s)
	}
	own.stop()
	for _, waiters := range own.waiters {
		for _, who := range waiters {
			w.config.Wake(s.tenure, fair.Share{Project: s.project, Root: who.root}, who.run)
		}
	}
}

func (w *Waker) tail(ctx context.Context, s source, opened func()) {
	request := &streamsv1.TailRequest{Namespace: s.project, Path: s.path, FromNow: true}
	events, err := w.config.Streams.Tail(ctx, request)
	for open := false; err == nil; open = true {
		var page *streamsv1.TailResponse
		// After an outage, the next Recv opens the tail again where it was.
		if page, err = events.Recv(); open && errs.Is(err, errs.Unavailable) {
			err = wait.For(ctx, 100*time.Millisecond)
		}
		opened()
		for _, event := range page.GetEvents() {
			if event.GetType() == approvalSettled && s.path == streampath.Approvals {
				w.fire(s, gjson.Get(event.GetPayload(), "id").Str, everyone, true)
			}
			w.fire(s, "", func(who waiter) bool { return naming.HasType(who.types, event.GetType()) }, true)
		}
	}
}

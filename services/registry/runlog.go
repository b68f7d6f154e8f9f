package registry

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// What a context's journal keeps of a run.
const (
	maxJournaledInput  = 2 << 20
	maxJournaledOutput = 256 << 10 // of the result, and of the logs
)

const (
	runWork = "check-run"
	// recheckRun is how often a shard's new holder looks for a run that the last one had.
	recheckRun = 2 * time.Second
)

// runKey returns the idempotency key of one of a run's events.
func runKey(eventType, id string) string {
	return "itx:" + strings.TrimPrefix(eventType, hostEvents) + ":" + id
}

func runEvent(ctx context.Context, eventType, id string, payload proto.Message) *streamsv1.CommitRequest {
	commit := commitOf(ctx, eventType, payload)
	commit.Events[0].IdempotencyKey = runKey(eventType, id)
	return commit
}

func hashOf(text string) string {
	hash := sha256.Sum256([]byte(text))
	return hex.EncodeToString(hash[:])
}

// requestOf returns the commit that journals a request to run. What an owner runs may hold a secret, so
// it is there only as hashes.
func requestOf(ctx context.Context, n *node, grant *itxv1.Grant, id string, request *registryv1.RunRequest) (*streamsv1.CommitRequest, error) {
	vars := varsOf(request)
	if vars != "" && !vars.IsObject() {
		return nil, errs.BadRequest.Errorf("vars must be an object")
	}
	requested := &registryv1.ScriptRunRequested{
		ExecutionId: id, Filename: request.GetFilename(), TimeoutMs: request.GetTimeoutMs(), Enqueued: request.GetEnqueued(),
		Grant: auth.Installed(grant, n.scope.GetProject()),
	}
	switch size := len(request.GetCode()) + len(vars); {
	case grant.GetOwner() && !request.GetEnqueued():
		requested.CodeSha256, requested.VarsSha256 = hashOf(request.GetCode()), hashOf(string(vars))
	case size > maxJournaledInput:
		return nil, errs.LimitExceeded.Errorf("the script and its vars have %d bytes, and the limit for a run that is journaled whole is %d; put the data in a stream", size, maxJournaledInput)
	default:
		requested.Code, requested.Vars = request.GetCode(), string(vars)
	}
	return runEvent(ctx, runRequested, id, requested), nil
}

// settlementOf returns what is journaled of a run's end.
func settlementOf(grant *itxv1.Grant, reply *registryv1.RunResponse, failure *errs.Error, took time.Duration) *registryv1.ScriptRunSettled {
	settled := &registryv1.ScriptRunSettled{ExecutionId: reply.GetExecutionId(), State: "succeeded", DurationMs: took.Milliseconds()}
	if failure != nil {
		if text := failure.JSON(); grant.GetOwner() && errs.ReasonOf(failure) != "interrupted" || len(text) > maxJournaledOutput {
			failure = failure.Code.Errorf("the script failed; only its caller was told more")
		}
		settled.State, settled.Error = "failed", string(failure.JSON())
	}
	if grant.GetOwner() {
		return settled
	}
	if result := value.Value(reply.GetResult()); len(result) > maxJournaledOutput || result.CheckDepth(apijson.MaxDepth) != nil {
		settled.OmittedResultBytes = int64(len(result))
	} else {
		settled.Result = string(result)
	}
	room := maxJournaledOutput
	for _, log := range reply.GetLogs() {
		if room -= len(log.GetMessage()); room < 0 {
			settled.Logs = append(settled.Logs, &registryv1.Log{Level: "warn", Message: "the rest of the log was too long to journal"})
			break
		}
		settled.Logs = append(settled.Logs, log)
	}
	return settled
}

func runDue(tenure *shard.Tenure, at time.Time, scope *itxv1.Scope, id string) *streamsv1.Due {
	return tenure.Due(at, runWork, scope.GetProject(), scope.GetContext()+" "+id)
}

// settleRun journals a run's end, wherever its context is held by now.
func (s *Service) settleRun(ctx context.Context, r *run, settled *registryv1.ScriptRunSettled) {
	build := func() *streamsv1.CommitRequest {
		commit := runEvent(ctx, runSettled, r.id, settled)
		if r.node.gone() {
			commit = new(streamsv1.CommitRequest)
		}
		commit.Namespace, commit.Path = r.node.scope.GetProject(), journalOf(r.node.scope.GetContext())
		commit.Done = []*streamsv1.Due{runDue(r.node.fold.Tenure(), time.Time{}, r.node.scope, r.id)}
		return commit
	}
	err := r.node.fold.Note(ctx, build())
	if err != nil && !errs.Is(err, errs.Conflict) {
		// The event changes no state, so it needs no fence.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportTime)
		defer cancel()
		_, err = s.journal.Commit(ctx, build())
	}
	if err != nil {
		s.log.Warn("could not journal the end of a run", "run", r.id, "error", err)
	}
}

// runEvents returns those of a run's events that its context's journal has, by type.
func (s *Service) runEvents(ctx context.Context, n *node, id string) (map[string]*streamsv1.Event, error) {
	found, err := s.journal.FindEvents(ctx, &streamsv1.FindEventsRequest{
		Namespace: n.scope.GetProject(), Path: journalOf(n.scope.GetContext()),
		IdempotencyKeys: []string{runKey(runRequested, id), runKey(runStarted, id), runKey(runSettled, id)},
	})
	events := map[string]*streamsv1.Event{}
	for _, event := range found.GetEvents() {
		events[event.GetType()] = event
	}
	return events, err
}

// runOf returns the context and the run that due work is about, with the run's events. n is nil if the
// context has been deleted.
func (s *Service) runOf(ctx context.Context, work *streamsv1.Due) (n *node, id string, events map[string]*streamsv1.Event, err error) {
	context, id, _ := strings.Cut(work.GetSubject(), " ")
	n, err = s.find(ctx, work.GetNamespace(), context)
	if errors.Is(err, errNoContext) {
		return nil, id, nil, nil
	}
	if err == nil {
		events, err = s.runEvents(ctx, n, id)
	}
	return n, id, events, err
}

// checkRun settles a run as interrupted, unless the shard's last holder is still running it.
func (s *Service) checkRun(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	n, id, events, err := s.runOf(ctx, work)
	if err != nil {
		return err
	}
	if n == nil || events[runSettled] != nil {
		return s.reschedule(ctx, tenure, work)
	}
	alive, err := s.live.Alive(ctx, id)
	if err != nil {
		return err
	}
	// At first, the last holder may not have said yet that it has the run.
	if alive || work.GetAt() == 0 {
		return s.reschedule(ctx, tenure, work, runDue(tenure, time.Now().Add(recheckRun), n.scope, id))
	}
	commit := runEvent(ctx, runSettled, id, &registryv1.ScriptRunSettled{ExecutionId: id, State: "failed", Error: string(interruption(nil).JSON())})
	commit.Done = []*streamsv1.Due{work}
	return n.fold.Note(ctx, commit)
}

// GetRun implements [registryv1.RegistryServiceServer].
func (s *Service) GetRun(ctx context.Context, request *registryv1.GetRunRequest) (*registryv1.GetRunResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	id := request.GetExecutionId()
	events, err := s.runEvents(ctx, n, id)
	if err != nil {
		return nil, err
	}
	requested := processor.Payload[registryv1.ScriptRunRequested](events[runRequested])
	switch {
	case events[runRequested] == nil || !auth.Overrules(grant, requested.GetGrant()):
		return nil, errs.NotFound.Errorf("no run %q in this context; ask the context that it ran in", id)
	case events[runSettled] != nil:
		settled := processor.Payload[registryv1.ScriptRunSettled](events[runSettled])
		return &registryv1.GetRunResponse{
			ExecutionId: id, State: settled.GetState(), Result: settled.GetResult(), Error: settled.GetError(), Logs: settled.GetLogs(),
			OmittedResultBytes: settled.GetOmittedResultBytes(),
		}, nil
	case requested.GetEnqueued() && events[runStarted] == nil:
		return &registryv1.GetRunResponse{ExecutionId: id, State: "queued"}, nil
	}
	return &registryv1.GetRunResponse{ExecutionId: id, State: "running"}, nil
}

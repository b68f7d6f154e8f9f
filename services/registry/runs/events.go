package runs

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/tree"
)

// The events of a run, in its context's journal.
const (
	runRequested = tree.HostEvents + "script-run-requested"
	runStarted   = tree.HostEvents + "script-run-started"
	runSettled   = tree.HostEvents + "script-run-settled"
)

// What the journal keeps of a run.
const (
	maxJournaledInput  = 2 << 20
	maxJournaledOutput = 256 << 10 // of the result, and of the logs
)

// eventKey returns the idempotency key of one of a run's events, by which it is found.
func eventKey(eventType, id string) string {
	return "itx:" + strings.TrimPrefix(eventType, tree.HostEvents) + ":" + id
}

func eventCommit(ctx context.Context, eventType, id string, payload proto.Message) *streamsv1.CommitRequest {
	commit := tree.Commit(ctx, eventType, payload)
	commit.Events[0].IdempotencyKey = eventKey(eventType, id)
	return commit
}

// requestCommit returns the commit that journals the caller's request to run. What an owner runs may hold a
// secret, so the journal has only its hashes.
func requestCommit(ctx context.Context, n *tree.Node, id string, request *registryv1.RunRequest, named bool) (*streamsv1.CommitRequest, error) {
	grant, vars := auth.From(ctx).GetGrant(), varsOf(request)
	if vars != "" && !vars.IsObject() {
		return nil, errs.BadRequest.Errorf("vars must be an object")
	}
	requested := &registryv1.ScriptRunRequested{
		ExecutionId: id, Filename: request.GetFilename(), TimeoutMs: request.GetTimeoutMs(), Enqueued: request.GetEnqueued(),
		Grant: auth.Installed(grant, n.Scope().GetProject()),
	}
	switch size := len(request.GetCode()) + len(vars); {
	case grant.GetOwner() && !request.GetEnqueued():
		requested.CodeSha256, requested.VarsSha256 = hashOf(request.GetCode()), hashOf(string(vars))
	case size > maxJournaledInput:
		return nil, errs.LimitExceeded.Errorf("the script and its vars have %d bytes, and the limit for a run that is journaled whole is %d; put the data in a stream", size, maxJournaledInput)
	default:
		requested.Code, requested.Vars = request.GetCode(), string(vars)
	}
	commit := eventCommit(ctx, runRequested, id, requested)
	if named { // If the journal has an older run of that name, this is a conflict and not a harmless repeat.
		commit.Events[0].Metadata = `{"attempt":"` + ident.New("") + `"}`
	}
	return commit, nil
}

func hashOf(text string) string {
	hash := sha256.Sum256([]byte(text))
	return hex.EncodeToString(hash[:])
}

// startCommit returns the commit that starts a run at most once. Each attempt's event differs, so a second
// attempt is a conflict and not a harmless repeat.
func startCommit(ctx context.Context, id string) *streamsv1.CommitRequest {
	return eventCommit(ctx, runStarted, id, &registryv1.ScriptRunStarted{ExecutionId: id, Attempt: ident.New("")})
}

// approvalOf returns the approval that the JSON of a run's error names, or "". The error passes through the
// script, and is all that the journal keeps of why a run failed, so nothing else can say.
func approvalOf(failure string) string { return gjson.Get(failure, "details.approvalId").Str }

// endOf returns how a run ended, whole.
func endOf(id string, outcome sandbox.Outcome, err error, took time.Duration) *registryv1.ScriptRunSettled {
	end := &registryv1.ScriptRunSettled{ExecutionId: id, State: ledger.Succeeded, Result: string(outcome.Result), DurationMs: took.Milliseconds()}
	if err != nil {
		end.State, end.Result, end.Error = ledger.Failed, "", string(errs.From(err).JSON())
	}
	for _, log := range outcome.Logs {
		end.Logs = append(end.Logs, &registryv1.Log{Level: log.Level, Message: strings.ToValidUTF8(log.Message, "\uFFFD")})
	}
	return end
}

// forJournal returns what is journaled of a run's end. Of an owner's run, that is only how it ended.
func forJournal(grant *itxv1.Grant, end *registryv1.ScriptRunSettled) *registryv1.ScriptRunSettled {
	settled := &registryv1.ScriptRunSettled{ExecutionId: end.GetExecutionId(), State: end.GetState(), Error: end.GetError(), DurationMs: end.GetDurationMs()}
	if text := end.GetError(); text != "" {
		if failure := errs.Parse(text); grant.GetOwner() && errs.ReasonOf(failure) != errs.Interrupted || len(text) > maxJournaledOutput {
			failure = failure.Code.Errorf("the script failed; only its caller was told more")
			if id := approvalOf(text); id != "" && !grant.GetOwner() {
				failure = failure.With("approvalId", fmt.Sprintf("%.64s", id)) // A script can put any text there.
			}
			settled.Error = string(failure.JSON())
		}
	}
	if grant.GetOwner() {
		return settled
	}
	if result := value.Value(end.GetResult()); len(result) > maxJournaledOutput || result.CheckDepth(limits.JSONDepth) != nil {
		settled.OmittedResultBytes = int64(len(result))
	} else {
		settled.Result = string(result)
	}
	room := maxJournaledOutput
	for _, log := range end.GetLogs() {
		room -= len(log.GetMessage())
		if room < 0 {
			settled.Logs = append(settled.Logs, &registryv1.Log{Level: "warn", Message: "the rest of the log was too long to journal"})
			break
		}
		settled.Logs = append(settled.Logs, log)
	}
	return settled
}

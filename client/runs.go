package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

type (
	// A TracedCall is one call of a run.
	TracedCall = registryv1.TracedCall
	// A TraceFile is all that replaying a run takes.
	TraceFile = registryv1.TraceFile
)

// Runs are the runs of a context and of its descendants.
type Runs struct {
	ref      string
	registry registryv1.RegistryServiceClient
	client   registryv1.RunsServiceClient
}

// Runs returns the context's runs. It sends nothing.
func (h Handle) Runs() Runs {
	return Runs{h.ref, h.client.registry, registryv1.NewRunsServiceClient(h.client.untilClose)}
}

// Start queues a script, which runs without the owner verbs and outlives restarts, and returns the run's id.
func (r Runs) Start(ctx context.Context, script Script) (string, error) {
	vars, err := plainJSON(script.Vars)
	if err != nil {
		return "", err
	}
	reply, err := repeat(ctx, r.client.StartRun, &registryv1.StartRunRequest{
		Ref: r.ref, Code: script.Code, Vars: vars, Key: cmp.Or(script.Key, rand.Text()), TimeoutMs: millis(script.Timeout), Filename: script.Filename,
	})
	return reply.GetExecutionId(), err
}

// Find returns the run that was started in this context with a [Script.Key].
func (r Runs) Find(ctx context.Context, key string) (*RunState, error) {
	return repeat(ctx, r.registry.GetRun, &registryv1.GetRunRequest{Ref: r.ref, Key: key})
}

// Wait returns a run once it has settled. A run that failed is no error of Wait's.
func (r Runs) Wait(ctx context.Context, id string) (*RunState, error) {
	reply, err := repeat(ctx, r.client.WaitRun, &registryv1.WaitRunRequest{Ref: r.ref, ExecutionId: id})
	return reply.GetRun(), err
}

// Cancel ends a run, and withdraws its calls that wait for approval.
func (r Runs) Cancel(ctx context.Context, id string) (*RunState, error) {
	reply, err := repeat(ctx, r.client.CancelRun, &registryv1.CancelRunRequest{Ref: r.ref, ExecutionId: id})
	return reply.GetRun(), err
}

// A RunFilter selects runs. The zero value selects all.
type RunFilter struct {
	// State is "queued", "running", "waiting", "succeeded", "failed" or "cancelled".
	State string
	// TokenID, Agent and Person say who asked: a token's id, an agent's path, or an email.
	TokenID, Agent, Person string
	// Since and Until bound when they were requested.
	Since, Until time.Time
}

// List iterates over runs, newest first. They have no results or logs.
func (r Runs) List(ctx context.Context, f RunFilter) iter.Seq2[*RunState, error] {
	request := &registryv1.ListRunsRequest{Ref: r.ref, State: f.State, TokenId: f.TokenID, Agent: f.Agent, Person: f.Person, Limit: pageSize}
	if !f.Since.IsZero() {
		request.Since = timestamppb.New(f.Since)
	}
	if !f.Until.IsZero() {
		request.Until = timestamppb.New(f.Until)
	}
	return pages((*RunState).GetExecutionId, func(after string) ([]*RunState, error) {
		page := proto.CloneOf(request)
		page.After = after
		reply, err := repeat(ctx, r.client.ListRuns, page)
		return reply.GetRuns(), err
	})
}

// Trace returns the calls that a run has made, in order.
func (r Runs) Trace(ctx context.Context, id string) (calls []*TracedCall, _ error) {
	for request := (&registryv1.TraceRunRequest{Ref: r.ref, ExecutionId: id}); ; {
		page, err := repeat(ctx, r.client.TraceRun, request)
		if calls = append(calls, page.GetCalls()...); !page.GetMore() {
			return calls, err
		}
		request.After = calls[len(calls)-1].GetNumber()
	}
}

// Export returns a run's trace with its seed, as `itx runs replay` takes it. Only the admin or a member may.
func (r Runs) Export(ctx context.Context, id string) (*TraceFile, error) {
	for file := new(TraceFile); ; {
		part, err := repeat(ctx, r.client.ExportRun, &registryv1.ExportRunRequest{Ref: r.ref, ExecutionId: id, After: int32(len(file.GetEntries()))}) //nolint:gosec // A trace's size bounds it.
		if err != nil {
			return nil, err
		}
		if proto.Merge(file, part.GetTrace()); !part.GetMore() {
			return file, nil
		}
	}
}

// Release lets a run go on that a restored backup has paused. With no id, it releases all of the project's runs, and
// its approved calls. Only the admin or a member may.
func (r Runs) Release(ctx context.Context, id string) error {
	_, err := repeat(ctx, r.client.ReleaseRuns, &registryv1.ReleaseRunsRequest{Ref: r.ref, ExecutionId: id})
	return err
}

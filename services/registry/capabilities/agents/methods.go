package agents

import (
	"cmp"
	"context"
	"math"
	"time"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// askAttempts bounds how often one `ask` is sent, if the replicas that it waits at are lost.
const askAttempts = 4

// ask tries again if its replica is lost. With the same key, that only waits for the same answer.
func (a *Agents) ask(ctx context.Context, request *agentsv1.AskRequest, _ ...grpc.CallOption) (reply *agentsv1.AskResponse, err error) {
	if auth.From(ctx).GetCallKey() == "" {
		request.IdempotencyKey = cmp.Or(request.GetIdempotencyKey(), ident.New("ask_"))
	} else if request, err = a.askDurably(ctx, request); err != nil {
		return nil, err
	}
	for range askAttempts {
		reply, err = a.client.Ask(ctx, request)
		if !errs.Is(err, errs.Unavailable) || errs.ReasonOf(err) != "" || ctx.Err() != nil {
			break
		}
	}
	return reply, err
}

// askDurably gives the message, and tells the run what it waits for, so that it may leave memory until the agent's
// turn ends. The run then asks again under the same key. It returns the request that waits for the time that is left.
func (a *Agents) askDurably(ctx context.Context, request *agentsv1.AskRequest) (*agentsv1.AskRequest, error) {
	caller := auth.From(ctx)
	if capability.WitnessOf(ctx) == nil || caller.GetAgentRun() && auth.Author(caller).GetGrant().GetAgent() == request.GetPath() {
		return request, nil // The service refuses an agent that asks itself.
	}
	head, err := a.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: caller.GetOrigin().GetProject(), Path: request.GetPath(), AfterOffset: math.MaxInt64 - 1})
	if err != nil {
		return nil, err
	}
	timeout := cmp.Or(request.GetTimeoutMs(), agentpath.AskTimeout.Milliseconds())
	until := cmp.Or(capability.Waiting(ctx, nil).GetUntil(), time.Now().UnixMilli()+timeout)
	capability.Waiting(ctx, &registryv1.RunWait{
		Kind: "agent", Namespace: caller.GetOrigin().GetProject(), Path: request.GetPath(), AfterOffset: head.GetHeadOffset(), Until: until,
		EventTypes: []string{agentpath.Events + "turn-ended", agentpath.Events + "paused"},
	})
	// An answer that came while the run was away takes a moment to read.
	request.TimeoutMs = max(until-time.Now().UnixMilli(), min(timeout, time.Second.Milliseconds()))
	return request, nil
}

// answerOf returns what `ask` gives a script: the value if there was a schema, and otherwise the text.
func answerOf(reply *agentsv1.AskResponse) value.Value {
	if reply.GetValue() != "" {
		return capability.Result(reply, "value")
	}
	return value.Of(reply.GetText())
}

// fork is a method of its own because its option `path` names the new agent, and the request's names the old one.
func (a *Agents) fork(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
	var options struct {
		Path     string      `json:"path"`
		AtOffset *int64      `json:"atOffset"`
		Config   value.Value `json:"config"`
	}
	if err := capability.Arg(args, 0).Decode(&options); err != nil || options.Path == "" || len(args) > 1 {
		return "", errs.BadRequest.Errorf("fork takes { path, atOffset?, config? }, where path names the new agent")
	}
	request, err := capability.Request[agentsv1.ForkRequest](on, []value.Value{options.Config}, "config")
	if err != nil {
		return "", err
	}
	request.To, request.AtOffset = options.Path, options.AtOffset
	reply, err := a.client.Fork(ctx, request)
	if err != nil {
		return "", err
	}
	return capability.Result(reply, "agent"), nil
}

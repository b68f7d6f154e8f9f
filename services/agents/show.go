package agents

import (
	"context"
	"time"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/value"
)

func (a *agent) info() *agentsv1.Agent {
	state := a.state()
	return &agentsv1.Agent{
		Path: a.path, Context: state.GetBirthCertificate().GetScope().GetContext(), Config: state.GetConfig(), Summary: state.GetSummary(),
		Runtime: state.GetRuntimeChange().GetRuntime(), Spent: state.GetSpent(), Paused: state.GetPaused(),
	}
}

// Get implements [agentsv1.AgentsServiceServer].
func (s *Service) Get(ctx context.Context, request *agentsv1.GetRequest) (*agentsv1.GetResponse, error) {
	a, err := s.open(ctx, request)
	if err != nil {
		return nil, err
	}
	return &agentsv1.GetResponse{Agent: a.info()}, a.fold.Tenure().Check()
}

// Snapshot implements [agentsv1.AgentsServiceServer].
func (s *Service) Snapshot(ctx context.Context, request *agentsv1.SnapshotRequest) (*agentsv1.SnapshotResponse, error) {
	a, err := s.open(ctx, request)
	if err != nil {
		return nil, err
	}
	ctx, release := a.during(ctx)
	defer release()
	if err := catchUp(ctx, a.fold, request.GetOffset()); err != nil {
		return nil, err
	}
	reply := new(agentsv1.SnapshotResponse)
	reply.Offset = a.fold.View(func(state *agentsv1.AgentState) { reply.State = string(apijson.Marshal(state)) })
	return reply, a.fold.Tenure().Check()
}

// Watch implements [agentsv1.AgentsServiceServer].
func (s *Service) Watch(request *agentsv1.WatchRequest, stream grpc.ServerStreamingServer[agentsv1.WatchResponse]) error {
	a, err := s.open(stream.Context(), request)
	if err != nil {
		return err
	}
	ctx, release := a.during(stream.Context())
	defer release()
	return a.fold.Watch(ctx, func(state *agentsv1.AgentState) (value.Value, error) {
		return `{"runtimeChange":` + value.Value(apijson.Marshal(state.GetRuntimeChange())) + "}", nil
	}, func(update processor.Update) error {
		return stream.Send(&agentsv1.WatchResponse{Offset: update.Offset, State: string(update.State), Patch: string(update.Patch)})
	})
}

// catchUp returns once a fold has consumed the event at an offset. Callers append ordinary events around the
// fold, so it looks at the stream again now and then.
func catchUp(ctx context.Context, fold interface {
	WaitUntilProcessed(ctx context.Context, offset int64) error
}, offset int64,
) error {
	for delays := wait.Backoff(50*time.Millisecond, time.Second); ; {
		brief, cancel := context.WithTimeout(ctx, delays.NextBackOff())
		err := fold.WaitUntilProcessed(brief, offset)
		expired := brief.Err() != nil
		if cancel(); err == nil || !expired || ctx.Err() != nil {
			return err
		}
	}
}

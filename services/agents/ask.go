package agents

import (
	"cmp"
	"context"
	"errors"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const defaultAskTimeout = 10 * time.Minute

// Ask implements [agentsv1.AgentsServiceServer].
func (s *Service) Ask(ctx context.Context, request *agentsv1.AskRequest) (*agentsv1.AskResponse, error) {
	caller := auth.From(ctx)
	path, err := pathFor(ctx, request)
	if err != nil {
		return nil, err
	}
	if agentOf(caller) == path && isAgentsRun(caller.GetExecutionId()) {
		return nil, errs.BadRequest.Errorf("an agent cannot wait for its own answer; use message")
	}
	given, err := s.self.Message(ctx, &agentsv1.MessageRequest{
		Namespace: caller.GetOrigin().GetContext(), Path: path, Text: request.GetText(), Interrupt: request.GetInterrupt(), IdempotencyKey: request.GetIdempotencyKey(),
	})
	if err != nil {
		return nil, err
	}
	text, err := s.awaitAnswer(ctx, &agentsv1.AwaitAnswerRequest{Project: projectOf(ctx), Path: path, Offset: given.GetOffset()}, request.GetTimeoutMs())
	return &agentsv1.AskResponse{Text: text}, err
}

// awaitAnswer waits for an answer, at whichever replica holds the agent meanwhile.
func (s *Service) awaitAnswer(ctx context.Context, request *agentsv1.AwaitAnswerRequest, timeoutMs int64) (string, error) {
	timeout := cmp.Or(time.Duration(timeoutMs)*time.Millisecond, defaultAskTimeout)
	late := errs.Timeout.Errorf("the agent %q did not answer within %v; it goes on, and its answer will be in its stream", request.GetPath(), timeout)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(timeout, func() { cancel(late) }).Stop()
	for delays := wait.Backoff(20*time.Millisecond, time.Second); ; {
		reply, err := s.inlet.AwaitAnswer(ctx, request)
		switch {
		case err == nil && reply.GetError() != "":
			return "", errs.Parse(reply.GetError())
		case err == nil:
			return reply.GetText(), nil
		case errors.Is(context.Cause(ctx), late):
			return "", late
		case !errs.Is(err, errs.Unavailable):
			return "", err
		}
		if err := wait.For(ctx, delays.NextBackOff()); err != nil {
			return "", err
		}
	}
}

func (i inlet) AwaitAnswer(ctx context.Context, request *agentsv1.AwaitAnswerRequest) (*agentsv1.AwaitAnswerResponse, error) {
	a, err := i.s.load(ctx, request.GetProject(), request.GetPath())
	if err != nil {
		return nil, err
	}
	if a.birth() == nil {
		return nil, cmp.Or(a.fold.Tenure().Check(), errDeleted)
	}
	ctx, release := a.during(ctx)
	defer release()
	var pause *agentsv1.Paused
	if !a.until(ctx, time.Time{}, func(state *agentsv1.AgentState) bool {
		if state.GetEndedThroughOffset() >= request.GetOffset() {
			return true
		}
		if !working(state) {
			pause = state.GetPaused()
		}
		return pause != nil
	}) {
		return nil, context.Cause(ctx)
	}
	if pause != nil {
		return nil, errPaused(pause)
	}
	return a.answerTo(ctx, request.GetOffset())
}

// answerTo reads the last thing that was said in the turn that dealt with a message.
func (a *agent) answerTo(ctx context.Context, message int64) (*agentsv1.AwaitAnswerResponse, error) {
	var said *streamsv1.Event
	for after := message; ; {
		page, err := a.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: a.project, Path: a.path, AfterOffset: after})
		if err != nil || len(page.GetEvents()) == 0 {
			return nil, cmp.Or(err, errDeleted)
		}
		for _, e := range page.GetEvents() {
			switch after = e.GetOffset(); {
			case e.GetSource().GetCopiedFrom() != nil:
			case e.GetType() == messageSent:
				said = e
			case e.GetType() == turnEnded:
				if ended := processor.Payload[agentsv1.TurnEnded](e); ended.GetThroughOffset() >= message {
					return &agentsv1.AwaitAnswerResponse{Text: processor.Payload[agentsv1.MessageSent](said).GetText(), Error: ended.GetError()}, nil
				}
				said = nil
			}
		}
	}
}

package agents

import (
	"cmp"
	"context"
	"errors"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/answer"
	"github.com/itx/itx/services/agents/journal"
)

func (s *api) Message(ctx context.Context, request *agentsv1.MessageRequest) (*agentsv1.MessageResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	if err := a.CheckSource(ctx); err != nil {
		return nil, err
	}
	offset, err := a.Message(ctx, request)
	return &agentsv1.MessageResponse{Offset: offset}, err
}

func (s *api) Ask(ctx context.Context, request *agentsv1.AskRequest) (*agentsv1.AskResponse, error) {
	caller := auth.From(ctx)
	path, err := agent.Resolve(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	if agent.Behind(caller) == path && caller.GetAgentRun() {
		return nil, errs.BadRequest.Errorf("an agent cannot wait for its own answer; use message")
	}
	given, err := s.routed.Message(ctx, &agentsv1.MessageRequest{
		Namespace: caller.GetOrigin().GetContext(), Path: path, Text: request.GetText(), Interrupt: request.GetInterrupt(), IdempotencyKey: request.GetIdempotencyKey(),
		Attachments: request.GetAttachments(), Schema: request.GetSchema(),
	})
	if err != nil {
		return nil, err
	}
	text, err := s.awaitAnswer(ctx, &agentsv1.AwaitAnswerRequest{Project: agent.ProjectOf(ctx), Path: path, Offset: given.GetOffset()}, request.GetTimeoutMs())
	if schema := value.Value(request.GetSchema()); err != nil || schema == "" || schema == value.Null {
		return &agentsv1.AskResponse{Text: text}, err
	}
	// The loop has checked it, unless an interruption or a repeated key made it the answer to another message.
	fitting, fault := answer.Read(request.GetSchema(), text)
	if fault != nil {
		return nil, answer.ErrMisfit(fault).With("text", journal.Clip(text, 1024))
	}
	return &agentsv1.AskResponse{Text: text, Value: string(fitting)}, nil
}

// awaitAnswer waits for an answer, at whichever replica holds the agent meanwhile.
func (s *api) awaitAnswer(ctx context.Context, request *agentsv1.AwaitAnswerRequest, timeoutMs int64) (string, error) {
	timeout := cmp.Or(time.Duration(timeoutMs)*time.Millisecond, agentpath.AskTimeout)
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

func (s *api) SendMessage(ctx context.Context, request *agentsv1.SendMessageRequest) (*agentsv1.SendMessageResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	return &agentsv1.SendMessageResponse{}, a.Send(ctx, request.GetText())
}

func (s *api) Stop(ctx context.Context, request *agentsv1.StopRequest) (*agentsv1.StopResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	return &agentsv1.StopResponse{}, a.Stop(ctx)
}

func (s *api) ListTimers(ctx context.Context, request *agentsv1.ListTimersRequest) (*agentsv1.ListTimersResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	return &agentsv1.ListTimersResponse{Timers: a.Timers()}, a.Tenure().Check()
}

func (s *api) CancelTimer(ctx context.Context, request *agentsv1.CancelTimerRequest) (*agentsv1.CancelTimerResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	return &agentsv1.CancelTimerResponse{}, a.CancelTimer(ctx, request.GetId())
}

func (s *api) GetAttachment(ctx context.Context, request *agentsv1.GetAttachmentRequest) (*agentsv1.GetAttachmentResponse, error) {
	a, err := s.agents.Open(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	data, found, err := a.Attachment(ctx, request.GetId())
	if err == nil && !found {
		err = errs.NotFound.Errorf("the agent has no attachment with the id %s", request.GetId())
	}
	return &agentsv1.GetAttachmentResponse{Data: data}, err
}

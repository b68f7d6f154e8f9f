package ai

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/answer"
	"github.com/itx/itx/services/agents/attachment"
	"github.com/itx/itx/services/agents/model"
)

const chatAttempts = 3

// Chat asks a model for the caller of ctx. It counts against the budgets of the caller's context, and of any agent behind it.
func (m *Models) Chat(ctx context.Context, request *agentsv1.ChatRequest) (*agentsv1.ChatResponse, error) {
	binding, err := m.Binding(request.GetBinding(), request.GetModel())
	if err != nil {
		return nil, err
	}
	schema, err := answer.Check(request.GetSchema())
	if err = cmp.Or(err, m.checkListed(ctx, request.GetBinding(), request.GetModel())); err != nil {
		return nil, err
	}
	caller := auth.From(ctx)
	call := Call{Binding: binding, Agent: agent.Behind(caller), Source: auth.Source(caller)}
	if call.Payer, err = m.Agents.PayerOf(ctx, caller); err != nil {
		return nil, err
	}
	name := cmp.Or(request.GetModel(), binding.Model)
	call.Window = binding.Window(ctx, name, 0)
	ask := func(media bool) (*agentsv1.ChatResponse, error) {
		call.Request = &model.Request{Model: name, MaxTokens: request.GetMaxTokens(), Temperature: request.Temperature, User: auth.Author(caller).GetOrigin().GetContext()}
		if err := fill(call.Request, request.GetMessages(), schema, media); err != nil {
			return nil, err
		}
		return m.converse(ctx, call, schema)
	}
	reply, err := ask(true)
	hasMedia := slices.ContainsFunc(call.Request.Messages, func(m model.Message) bool { return len(m.Media) > 0 })
	if failure, ok := errors.AsType[*model.Failure](err); ok && failure.Rejected && hasMedia {
		reply, err = ask(false)
	}
	if err != nil {
		return nil, errs.From(shard.Unmoved(err))
	}
	return reply, nil
}

// fill gives a request its prompt. With media false, images and PDFs are only named.
func fill(request *model.Request, messages []*agentsv1.ChatMessage, schema string, media bool) error {
	var system []string
	for i, given := range messages {
		message := model.Message{Role: given.GetRole(), Text: given.GetContent()}
		if len(given.GetAttachments()) > 0 && message.Role != model.User {
			return errs.BadRequest.Errorf("messages[%d] has attachments, and only a user's message can", i)
		}
		if err := attachment.ShowUnstored(&message, given.GetAttachments(), media); err != nil {
			return errs.From(err).Prefixf("messages[%d]", i)
		}
		if message.Role == "system" {
			system = append(system, message.Text)
		} else {
			request.Messages = append(request.Messages, message)
		}
	}
	if schema != "" {
		system = append(system, answer.Instruction(schema))
	}
	request.System = strings.Join(system, "\n\n")
	return nil
}

// converse asks until the reply fits the schema, if there is one. The usage is that of all the replies.
func (m *Models) converse(ctx context.Context, call Call, schema string) (*agentsv1.ChatResponse, error) {
	total := new(agentsv1.Usage)
	for corrections := 0; ; corrections++ {
		reply, err := withRetries(ctx, func() (*model.Reply, error) { return m.Ask(ctx, call) })
		if err != nil {
			return nil, err
		}
		used := reply.Usage
		total = &agentsv1.Usage{
			InputTokens: total.GetInputTokens() + used.GetInputTokens(), OutputTokens: total.GetOutputTokens() + used.GetOutputTokens(), Usd: total.GetUsd() + used.GetUsd(),
			CachedTokens: total.GetCachedTokens() + used.GetCachedTokens(), CacheWriteTokens: total.GetCacheWriteTokens() + used.GetCacheWriteTokens(),
		}
		response := &agentsv1.ChatResponse{Text: reply.Text(), Usage: total, Model: call.Request.Model, FinishReason: reply.FinishReason()}
		if schema == "" {
			return response, nil
		}
		if err := model.ErrNoAnswer(reply.FinishReason()); err != nil {
			return nil, err
		}
		fitting, fault := answer.Read(schema, reply.Text())
		switch {
		case fault == nil:
			response.Value = string(fitting)
			return response, nil
		case corrections == answer.MaxCorrections:
			return nil, answer.ErrMisfit(fault)
		}
		call.Request.Messages = append(call.Request.Messages,
			model.Message{Role: model.Assistant, Text: reply.Text(), Reasoning: reply.Reasoning}, model.Message{Role: model.User, Text: answer.Correction(fault)})
	}
}

// withRetries makes up to chatAttempts attempts at a request.
func withRetries(ctx context.Context, ask func() (*model.Reply, error)) (*model.Reply, error) {
	for attempt := int32(1); ; attempt++ {
		reply, err := ask()
		failure, ok := errors.AsType[*model.Failure](err)
		if !ok || !failure.Retryable || attempt == chatAttempts || failure.RetryAfter > agent.LongestRetry {
			return reply, err
		}
		if err := wait.For(ctx, time.Until(agent.RetryAt(attempt, failure.RetryAfter).AsTime())); err != nil {
			return nil, err
		}
	}
}

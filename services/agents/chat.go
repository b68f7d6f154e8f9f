package agents

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/model"
)

const (
	// ledgerPath is the stream that has each use of a model in a project.
	ledgerPath    = "/itx/ai"
	modelUsed     = processor.TypePrefix + "ai/used"
	ledgerTimeout = 5 * time.Second
	chatAttempts  = 3
)

// binding returns the provider with a name, if it can be asked for a model, which may be "".
func (s *Service) binding(name, wanted string) (*model.Binding, error) {
	name = cmp.Or(name, DefaultBinding)
	switch binding := s.config.Bindings[name]; {
	case binding == nil && name != DefaultBinding:
		return nil, errs.NotFound.Errorf("there is no model provider %q; the operator declares one with --ai-binding", name)
	case binding == nil || cmp.Or(wanted, binding.Model) == "":
		return nil, errs.Unavailable.Errorf("no model is configured; start `itx serve` with --ai-provider openai or anthropic and --ai-model NAME, " +
			"with the key in ITX_AI_API_KEY, and for a server of your own --ai-base-url URL").Because("no-model")
	default:
		return binding, nil
	}
}

// account counts a reply's tokens, and journals whose they were. The source is nil for an agent's own request.
func (s *Service) account(ctx context.Context, b *model.Binding, name string, usage *agentsv1.Usage, by *itxv1.Scope, agent string, source *streamsv1.Source) {
	s.tokens.WithLabelValues(b.Name, "input").Add(float64(max(usage.GetInputTokens(), 0)))
	s.tokens.WithLabelValues(b.Name, "output").Add(float64(max(usage.GetOutputTokens(), 0)))
	commit := commitOf(event(modelUsed, &agentsv1.ModelUsed{Binding: b.Name, Model: name, Usage: usage, Context: by.GetContext(), Agent: agent}))
	commit.Namespace, commit.Path = by.GetProject(), ledgerPath
	if source != nil {
		commit.Sources = []*streamsv1.Source{source}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ledgerTimeout)
	defer cancel()
	if _, err := s.journal.Commit(ctx, commit); err != nil {
		s.config.Log.Warn("a model's tokens were not journaled", "project", by.GetProject(), "tokens", tokensOf(usage), "error", err)
	}
}

// Chat implements [agentsv1.AgentsServiceServer].
func (s *Service) Chat(ctx context.Context, request *agentsv1.ChatRequest) (*agentsv1.ChatResponse, error) {
	binding, err := s.binding(request.GetBinding(), request.GetModel())
	if err != nil {
		return nil, err
	}
	caller := auth.From(ctx)
	by, agent := auth.Author(caller).GetOrigin(), agentOf(caller)
	prompt := &model.Request{Model: cmp.Or(request.GetModel(), binding.Model), MaxTokens: request.GetMaxTokens(), User: by.GetContext()}
	var system []string
	for _, message := range request.GetMessages() {
		if message.GetRole() == "system" {
			system = append(system, message.GetContent())
		} else {
			prompt.Entries = append(prompt.Entries, &agentsv1.Entry{Role: message.GetRole(), Text: message.GetContent()})
		}
	}
	prompt.System = strings.Join(system, "\n\n")
	payers, err := s.payers(ctx, projectOf(ctx), agent)
	if err != nil {
		return nil, err
	}
	reply, err := askPatiently(ctx, binding, prompt)
	if err != nil {
		return nil, err
	}
	s.account(ctx, binding, prompt.Model, reply.Usage, by, agent, auth.Source(caller))
	err = s.charge(context.WithoutCancel(ctx), projectOf(ctx), payers, &agentsv1.Charged{Agent: agent, Tokens: tokensOf(reply.Usage)})
	return &agentsv1.ChatResponse{Text: reply.Text(), Usage: reply.Usage, Model: prompt.Model}, shard.Unmoved(err)
}

// payers returns an agent, which may be "", and those who spawned it, unless one of them has used its budget.
func (s *Service) payers(ctx context.Context, project, path string) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	a, err := s.load(ctx, project, path)
	if err != nil {
		return nil, err
	}
	payers := append([]string{path}, a.birth().GetSpawnedBy()...)
	for _, path := range payers {
		payer, err := s.load(ctx, project, path)
		if err != nil {
			return nil, err
		}
		if pause := exceeded(path, payer.state(), true); pause != nil {
			return nil, errs.LimitExceeded.Errorf("%s", pause.GetMessage()).Because(errs.Reason(pause.GetReason()))
		}
	}
	return payers, nil
}

// askPatiently tries a request again, a few times, while its failure may pass.
func askPatiently(ctx context.Context, binding *model.Binding, prompt *model.Request) (*model.Reply, error) {
	for attempt := int32(1); ; attempt++ {
		reply, err := binding.Ask(ctx, prompt, nil)
		failure, ok := errors.AsType[*model.Failure](err)
		if !ok {
			return reply, err
		}
		if !failure.Passing || attempt == chatAttempts || failure.After > longestRetry {
			return nil, failure.Err
		}
		if err := wait.For(ctx, time.Until(retryAt(attempt, failure.After).AsTime())); err != nil {
			return nil, err
		}
	}
}

// Package ai lets projects use the operator's models. It finds bindings, keeps the ledger of who used how many
// tokens, and serves `ai.chat`.
package ai

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
)

const (
	// DefaultBinding is the name of the binding that is used unless another is asked for.
	DefaultBinding = "ai"
	// ledgerPath is the stream that has each use of a model in a project.
	ledgerPath    = "/itx/ai"
	modelUsed     = processor.TypePrefix + "ai/used"
	ledgerTimeout = 5 * time.Second
	chatAttempts  = 3
)

// Models are the operator's bindings, by name.
type Models struct {
	Bindings  map[string]*model.Binding
	Agents    *agent.Set
	Authority registryv1.AuthorityServiceClient
	Journal   streamsv1.JournalServiceClient
	// Tokens has the labels "binding" and "direction".
	Tokens *prometheus.CounterVec
	Log    *slog.Logger
}

// Binding returns the binding with a name, or for "" the default. If wanted names no model, the binding must have its own.
func (m *Models) Binding(name, wanted string) (*model.Binding, error) {
	name = cmp.Or(name, DefaultBinding)
	switch binding := m.Bindings[name]; {
	case binding == nil && name != DefaultBinding:
		return nil, errs.NotFound.Errorf("there is no model provider %q; the operator declares one with --ai-binding", name)
	case binding == nil || cmp.Or(wanted, binding.Model) == "":
		return nil, errs.Unavailable.Errorf("no model is configured; start `itx serve` with --ai-provider openai or anthropic and --ai-model NAME, " +
			"with the key in ITX_AI_API_KEY, and for a server of your own --ai-base-url URL").Because("no-model")
	default:
		return binding, nil
	}
}

// CheckBinding returns an error unless the caller of ctx could itself use the binding that a configuration names.
func (m *Models) CheckBinding(ctx context.Context, config *agentsv1.AgentConfig) error {
	name := config.GetBinding()
	if name == "" || name == DefaultBinding {
		return nil
	}
	author := auth.Author(auth.From(ctx))
	if _, err := m.Authority.Admit(ctx, &registryv1.AdmitRequest{Grant: author.GetGrant(), Ref: author.GetOrigin().GetContext(), Path: []string{name, "chat"}}); err != nil {
		return errs.From(err).Prefixf("binding")
	}
	_, err := m.Binding(name, "any")
	return err
}

// Account counts a reply's tokens, and writes whose they were to the project's ledger. A failure is only logged.
// An agent's own request has no source.
func (m *Models) Account(ctx context.Context, project string, used *agentsv1.ModelUsed, source ...*streamsv1.Source) {
	m.Tokens.WithLabelValues(used.GetBinding(), "input").Add(float64(max(used.GetUsage().GetInputTokens(), 0)))
	m.Tokens.WithLabelValues(used.GetBinding(), "output").Add(float64(max(used.GetUsage().GetOutputTokens(), 0)))
	commit := journal.Commit(processor.Event(modelUsed, used))
	commit.Namespace, commit.Path, commit.Sources = project, ledgerPath, source
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ledgerTimeout)
	defer cancel()
	if _, err := m.Journal.Commit(ctx, commit); err != nil {
		m.Log.Warn("a model's tokens were not journaled", "project", project, "tokens", journal.TokensOf(used.GetUsage()), "error", err)
	}
}

// Chat asks a model for the caller of ctx. If that is an agent's code, the tokens count against the agent's budget.
func (m *Models) Chat(ctx context.Context, request *agentsv1.ChatRequest) (*agentsv1.ChatResponse, error) {
	binding, err := m.Binding(request.GetBinding(), request.GetModel())
	if err != nil {
		return nil, err
	}
	caller, project := auth.From(ctx), agent.ProjectOf(ctx)
	by, path := auth.Author(caller).GetOrigin(), agent.Behind(caller)
	asked := &model.Request{Model: cmp.Or(request.GetModel(), binding.Model), MaxTokens: request.GetMaxTokens(), User: by.GetContext()}
	var system []string
	for _, message := range request.GetMessages() {
		if message.GetRole() == "system" {
			system = append(system, message.GetContent())
		} else {
			asked.Entries = append(asked.Entries, &agentsv1.Entry{Role: message.GetRole(), Text: message.GetContent()})
		}
	}
	asked.System = strings.Join(system, "\n\n")
	payers, err := m.Agents.Payers(ctx, project, path)
	if err != nil {
		return nil, err
	}
	reply, err := askWithRetries(ctx, binding, asked)
	if err != nil {
		return nil, err
	}
	used := &agentsv1.ModelUsed{Binding: binding.Name, Model: asked.Model, Usage: reply.Usage, Context: by.GetContext(), Agent: path}
	m.Account(ctx, by.GetProject(), used, auth.Source(caller))
	err = m.Agents.Charge(ctx, project, path, payers, reply.Usage)
	return &agentsv1.ChatResponse{Text: reply.Text(), Usage: reply.Usage, Model: asked.Model}, shard.Unmoved(err)
}

// askWithRetries makes up to chatAttempts attempts at a request.
func askWithRetries(ctx context.Context, binding *model.Binding, asked *model.Request) (*model.Reply, error) {
	for attempt := int32(1); ; attempt++ {
		reply, err := binding.Ask(ctx, asked, nil)
		failure, ok := errors.AsType[*model.Failure](err)
		if !ok {
			return reply, err
		}
		if !failure.Retryable || attempt == chatAttempts || failure.RetryAfter > agent.LongestRetry {
			return nil, failure.Err
		}
		if err := wait.For(ctx, time.Until(agent.RetryAt(attempt, failure.RetryAfter).AsTime())); err != nil {
			return nil, err
		}
	}
}

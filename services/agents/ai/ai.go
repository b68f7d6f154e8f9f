// Package ai lets projects use the operator's models. Every request passes through it: it finds the binding,
// holds the request to its budgets, and keeps the ledger of who used what. It also serves `ai.chat`.
package ai

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/spending"
)

const (
	// DefaultBinding is the name of the binding that is used unless another is asked for.
	DefaultBinding = "ai"
	modelUsed      = processor.TypePrefix + "ai/used"
	ledgerTimeout  = 5 * time.Second
)

// Settings are what the operator says of models.
type Settings struct {
	// Bindings are the providers, and Prices those of models, by name.
	Bindings map[string]*model.Binding
	Prices   map[string]*spending.Price
	// Listed are the models that confined code may name, beside each binding's own.
	Listed []string
	// DefaultBudget is the tokens that a confined root may use in a day, unless it is given another budget.
	DefaultBudget int64
}

// Models asks the operator's models.
type Models struct {
	Settings
	Agents    *agent.Set
	Books     *spending.Books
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

// CheckBinding returns an error unless the caller of ctx could itself use the binding and the model that a configuration names.
func (m *Models) CheckBinding(ctx context.Context, config *agentsv1.AgentConfig) error {
	if err := m.checkListed(ctx, config.GetBinding(), config.GetModel()); err != nil {
		return err
	}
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

// checkListed returns an error if the caller of ctx is confined, and names a model that the operator has not listed.
func (m *Models) checkListed(ctx context.Context, binding, name string) error {
	listed := m.Listed
	if b := m.Bindings[cmp.Or(binding, DefaultBinding)]; b != nil && b.Model != "" {
		listed = append([]string{b.Model}, listed...)
	}
	if name == "" || slices.Contains(listed, name) || !auth.IsConfined(auth.Author(auth.From(ctx)).GetGrant()) {
		return nil
	}
	return errs.Forbidden.Errorf("confined code cannot name the model %q; it may name %s, and the operator lists more with --ai-allow-model",
		name, cmp.Or(strings.Join(listed, ", "), "none")).Because("model-not-listed")
}

// A Call is one attempt at a request.
type Call struct {
	Binding *model.Binding
	Request *model.Request
	// Tokens is the estimate of the prompt, if there is a better one than its size gives.
	Tokens, Window int64
	Payer          spending.Payer
	// Agent is the path of the agent that it counts against, if any. Source is nil for the agent's own request.
	Agent  string
	Source *streamsv1.Source
	// OnDelta is as for [model.Binding.Ask].
	OnDelta func(code bool, text string)
	// Record, if set, journals a whole reply in the agent's stream, with its use. The agent is then not charged again.
	Record func(*model.Reply) error
}

// Ask reserves a request's cost, makes it, and accounts for it. It fails with a [*spending.Exceeded] if a budget
// cannot afford it. Other errors, and the reply that comes with them, are as for [model.Binding.Ask], or the reply is nil.
func (m *Models) Ask(ctx context.Context, c Call) (*model.Reply, error) {
	request, price := *c.Request, m.Prices[c.Request.Model]
	size := request.Size()
	hold, err := m.Books.Reserve(ctx, c.Payer, spending.Quote{
		Bytes: int64(size), Tokens: cmp.Or(c.Tokens, model.Tokens(size)), MaxTokens: request.MaxTokens, Window: c.Window, Price: price,
	})
	if exceeded, ok := errors.AsType[*spending.Exceeded](err); ok && exceeded.Cap != "" {
		exceeded.Err = agent.ErrOverBudget(c.Payer, exceeded.Cap)
	}
	if err != nil {
		return nil, err
	}
	request.MaxTokens = hold.MaxTokens
	reply, err := c.Binding.Ask(ctx, &request, c.OnDelta)
	usage := reply.Usage
	usage.OutputTokens = max(usage.GetOutputTokens(), 0)
	usage.Usd = price.Of(usage)

	project, charged := c.Payer.Contexts[0].GetProject(), c.Payer.Caps
	if err == nil && c.Record != nil {
		if err = c.Record(reply); err == nil {
			charged = charged[1:]
		}
	}
	var unaccounted error
	if model.TokensOf(usage) > 0 {
		unaccounted = m.Agents.Charge(ctx, project, c.Agent, charged, usage)
		m.account(ctx, project, c, usage)
	}
	return reply, cmp.Or(err, shard.Unmoved(errors.Join(unaccounted, hold.Settle(ctx, usage))))
}

// account counts a reply's tokens, and writes whose they were to the project's ledger. A failure is only logged.
func (m *Models) account(ctx context.Context, project string, c Call, usage *agentsv1.Usage) {
	m.Tokens.WithLabelValues(c.Binding.Name, "input").Add(float64(max(usage.GetInputTokens(), 0)))
	m.Tokens.WithLabelValues(c.Binding.Name, "output").Add(float64(usage.GetOutputTokens()))
	commit := journal.Commit(processor.Event(modelUsed, &agentsv1.ModelUsed{Binding: c.Binding.Name, Model: c.Request.Model, Usage: usage, Context: c.Request.User, Agent: c.Agent}))
	commit.Namespace, commit.Path = project, spending.LedgerPath
	if c.Source != nil {
		commit.Sources = []*streamsv1.Source{c.Source}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), ledgerTimeout)
	defer cancel()
	if _, err := m.Journal.Commit(ctx, commit); err != nil {
		m.Log.Warn("a model's tokens were not journaled", "project", project, "tokens", model.TokensOf(usage), "error", err)
	}
}

// CheckModels has each binding's own model make one tool call. The caller must be an owner.
func (m *Models) CheckModels(ctx context.Context, _ *agentsv1.CheckModelsRequest) (*agentsv1.CheckModelsResponse, error) {
	if err := auth.RequireOwner(auth.From(ctx).GetGrant(), "checking the models"); err != nil {
		return nil, err
	}
	return &agentsv1.CheckModelsResponse{Checks: m.Check(ctx)}, nil
}

// Check has each binding's own model make one tool call, and returns what came of it, in the order of their names.
func (s Settings) Check(ctx context.Context) (checks []*agentsv1.CheckModelsResponse_Check) {
	for _, name := range slices.Sorted(maps.Keys(s.Bindings)) {
		if s.Bindings[name].Model == "" {
			continue
		}
		detail, err := s.Bindings[name].Check(ctx)
		if err != nil {
			detail = err.Error()
		}
		checks = append(checks, &agentsv1.CheckModelsResponse_Check{Binding: name, Detail: detail, Failed: err != nil})
	}
	return checks
}

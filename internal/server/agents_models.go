package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	models "github.com/itx/itx/services/agents/ai"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/model/anthropic"
	"github.com/itx/itx/services/agents/model/openai"
	"github.com/itx/itx/services/agents/model/responses"
	"github.com/itx/itx/services/agents/model/scripted"
	"github.com/itx/itx/services/agents/model/window"
	"github.com/itx/itx/services/agents/spending"
	"github.com/itx/itx/services/registry/capabilities/ai"
)

// AI is the operator's model providers.
type AI struct {
	// These describe the binding "ai".
	Provider, BaseURL, Model string
	// Bindings are more, each as "NAME=PROVIDER:MODEL[@BASE_URL]".
	Bindings []string
	// Prices are each "MODEL=INPUT/OUTPUT[/CACHE_READ[/CACHE_WRITE]]", and Listed the models that confined code may name.
	Prices, Listed []string
	// DefaultBudget is the tokens that a confined root may use in a day.
	DefaultBudget        int64
	ContextTokens        int32
	IdleTimeout, Timeout time.Duration
}

// DefaultAI returns the settings that hold unless a flag changes them.
func DefaultAI() *AI {
	return &AI{ContextTokens: 128_000, DefaultBudget: 10_000_000, IdleTimeout: time.Minute, Timeout: 10 * time.Minute}
}

// ai returns the settings for models. A client command that opens the data folder itself has no flags for them,
// so it reads the environment.
func (c *Config) ai() *AI {
	if c.AI != nil {
		return c.AI
	}
	settings := DefaultAI()
	settings.Provider, settings.BaseURL, settings.Model = os.Getenv("ITX_AI_PROVIDER"), os.Getenv("ITX_AI_BASE_URL"), os.Getenv("ITX_AI_MODEL")
	list := func(variable string) []string {
		return strings.FieldsFunc(os.Getenv(variable), func(r rune) bool { return r == ',' })
	}
	settings.Bindings, settings.Prices, settings.Listed = list("ITX_AI_BINDING"), list("ITX_AI_PRICE"), list("ITX_AI_ALLOW_MODEL")
	return settings
}

// A bindingSpec is a binding as the operator declared it.
type bindingSpec struct {
	name, provider, baseURL, model string
	key                            Key
}

// scriptedProvider is the provider whose model is the path of a file of rules.
const scriptedProvider = "scripted"

var providers = map[string]func(baseURL, key string) model.Provider{
	"anthropic": anthropic.New, "openai-responses": responses.New,
	"openai": func(baseURL, key string) model.Provider {
		if responses.IsOpenAI(baseURL) { // Its current models take tools only there.
			return responses.New(baseURL, key)
		}
		return openai.New(baseURL, key)
	},
}

var bindingSyntax = regexp.MustCompile(`^([a-z][A-Za-z0-9]*)=([a-z-]+):(.+?)(?:@(https?://.+))?$`)

// declared checks the settings, and returns the bindings that they declare.
func (a *AI) declared() (all []bindingSpec, _ error) {
	if a.ContextTokens < 2048 || a.IdleTimeout <= 0 || a.Timeout <= 0 || a.DefaultBudget < 0 {
		return nil, errors.New("--ai-context-tokens must be at least 2048, --ai-timeout and --ai-idle-timeout more than zero, and --ai-default-budget not negative")
	}
	if _, err := a.prices(); err != nil {
		return nil, err
	}
	if a.Provider+a.BaseURL+a.Model != "" {
		all = append(all, bindingSpec{ai.Name, cmp.Or(a.Provider, "openai"), a.BaseURL, a.Model, Key{Variable: "ITX_AI_API_KEY"}})
	}
	for _, text := range a.Bindings {
		m := bindingSyntax.FindStringSubmatch(strings.TrimSpace(text))
		if m == nil || m[1] == ai.Name {
			return nil, fmt.Errorf("--ai-binding %q must be NAME=PROVIDER:MODEL[@BASE_URL], such as fast=openai:qwen3@http://127.0.0.1:8000/v1, with a name other than %s", text, ai.Name)
		}
		all = append(all, bindingSpec{m[1], m[2], m[4], m[3], Key{Variable: "ITX_AI_" + strings.ToUpper(m[1]) + "_API_KEY"}})
	}
	for _, d := range all {
		if providers[d.provider] == nil && d.provider != scriptedProvider {
			return nil, fmt.Errorf("there is no provider %q for --ai-provider or --ai-binding; use openai, which suits any compatible server, openai-responses, anthropic or scripted", d.provider)
		}
		if u, err := url.Parse(d.baseURL); d.baseURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil) {
			return nil, fmt.Errorf("--ai-base-url, and that of an --ai-binding, must be an http or https URL with no user, such as http://127.0.0.1:8000/v1")
		}
	}
	return all, nil
}

// prices reads the prices, by model. The price of cached tokens is that of input, unless it is given.
func (a *AI) prices() (map[string]*spending.Price, error) {
	prices := map[string]*spending.Price{}
	for _, text := range a.Prices {
		at := strings.LastIndex(text, "=")
		var amounts []float64
		for part := range strings.SplitSeq(text[at+1:], "/") {
			amount, err := strconv.ParseFloat(strings.TrimSpace(part), 64)
			if err != nil || !(amount >= 0 && amount < 1e9) {
				amounts = nil
				break
			}
			amounts = append(amounts, amount)
		}
		if at < 1 || len(amounts) < 2 || len(amounts) > 4 {
			return nil, fmt.Errorf("--ai-price %q must be MODEL=INPUT/OUTPUT[/CACHE_READ[/CACHE_WRITE]], in dollars for a million tokens, such as large=3/15/0.3", text)
		}
		amounts = append(amounts, amounts[0], amounts[0])
		prices[strings.TrimSpace(text[:at])] = &spending.Price{Input: amounts[0], Output: amounts[1], CacheRead: amounts[2], CacheWrite: amounts[3]}
	}
	return prices, nil
}

// open returns the models that the settings declare, with their keys.
func (a *AI) open() (models.Settings, error) {
	settings := models.Settings{Bindings: map[string]*model.Binding{}, Listed: a.Listed, DefaultBudget: a.DefaultBudget}
	all, err := a.declared()
	if err != nil {
		return settings, err
	}
	for _, d := range all {
		b := &model.Binding{Name: d.name, Model: d.model, ContextTokens: a.ContextTokens, IdleTimeout: a.IdleTimeout, Timeout: a.Timeout}
		if d.provider == scriptedProvider {
			b.Provider, err = scripted.New(d.model)
		} else {
			b.Key, err = d.key.Read("")
			b.Provider = providers[d.provider](d.baseURL, b.Key)
		}
		if err != nil {
			return settings, err
		}
		if window.IsLocal(d.baseURL) {
			b.FindWindow = window.NewFinder(d.baseURL, b.Key).Find
		}
		settings.Bindings[d.name] = b
	}
	settings.Prices, err = a.prices()
	return settings, err
}

// ExamineModels has each model that this process's environment declares make one tool call.
func ExamineModels(ctx context.Context) []Finding {
	settings, err := new(Config).ai().open()
	if err != nil {
		return []Finding{Found("model", err, "")}
	}
	return ModelFindings(settings.Check(ctx))
}

// ModelFindings returns the checks of some models as findings.
func ModelFindings(checks []*agentsv1.CheckModelsResponse_Check) (findings []Finding) {
	for _, check := range checks {
		finding := Found("model", nil, "%s: %s", check.GetBinding(), check.GetDetail())
		if check.GetFailed() {
			finding.Verdict = "fail"
		}
		findings = append(findings, finding)
	}
	return findings
}

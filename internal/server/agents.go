package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/services/agents"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/channels/email"
	"github.com/itx/itx/services/agents/channels/slack"
	"github.com/itx/itx/services/agents/channels/telegram"
	"github.com/itx/itx/services/agents/model"
	"github.com/itx/itx/services/agents/model/anthropic"
	"github.com/itx/itx/services/agents/model/openai"
	"github.com/itx/itx/services/registry"
	"github.com/itx/itx/services/registry/capabilities"
	"github.com/itx/itx/services/registry/capabilities/ai"
	"github.com/itx/itx/services/registry/capability"
)

// AI is the operator's model providers.
type AI struct {
	// These describe the binding "ai".
	Provider, BaseURL, Model string
	// Bindings are more, each as "NAME=PROVIDER:MODEL[@BASE_URL]".
	Bindings             []string
	ContextTokens        int32
	IdleTimeout, Timeout time.Duration
}

// DefaultAI returns the settings that hold unless a flag changes them.
func DefaultAI() *AI {
	return &AI{ContextTokens: 128_000, IdleTimeout: time.Minute, Timeout: 10 * time.Minute}
}

// ai returns the settings for models. A client command that opens the data folder itself has no flags for them,
// so it reads the environment.
func (c *Config) ai() *AI {
	if c.AI != nil {
		return c.AI
	}
	settings := DefaultAI()
	settings.Provider, settings.BaseURL, settings.Model = os.Getenv("ITX_AI_PROVIDER"), os.Getenv("ITX_AI_BASE_URL"), os.Getenv("ITX_AI_MODEL")
	settings.Bindings = strings.FieldsFunc(os.Getenv("ITX_AI_BINDING"), func(r rune) bool { return r == ',' })
	return settings
}

// A bindingSpec is a binding as the operator declared it.
type bindingSpec struct {
	name, provider, baseURL, model string
	key                            Key
}

var providers = map[string]func(baseURL, key string) model.Provider{"openai": openai.New, "anthropic": anthropic.New}

var bindingSyntax = regexp.MustCompile(`^([a-z][A-Za-z0-9]*)=([a-z]+):(.+?)(?:@(https?://.+))?$`)

// declared checks the settings, and returns the bindings that they declare.
func (a *AI) declared() (all []bindingSpec, _ error) {
	if a.ContextTokens < 16_000 || a.IdleTimeout <= 0 || a.Timeout <= 0 {
		return nil, errors.New("--ai-context-tokens must be at least 16000, and --ai-timeout and --ai-idle-timeout more than zero")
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
		if providers[d.provider] == nil {
			return nil, fmt.Errorf("there is no provider %q for --ai-provider or --ai-binding; use openai, which suits any compatible server, or anthropic", d.provider)
		}
		if u, err := url.Parse(d.baseURL); d.baseURL != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil) {
			return nil, fmt.Errorf("--ai-base-url, and that of an --ai-binding, must be an http or https URL with no user, such as http://127.0.0.1:8000/v1")
		}
	}
	return all, nil
}

// capabilities returns the first-party capabilities, and after them the operator's bindings.
func (s *Server) capabilities(parts registry.Parts) capability.Set {
	set := capabilities.All(parts)
	all, _ := s.config.ai().declared() // The configuration has been checked.
	for _, d := range all {
		if d.name != ai.Name {
			ai.Bind(&set, parts.Conn, d.name)
		}
	}
	return set
}

func (s *Server) buildAgents(_ context.Context, holder *shard.Holder) (func(context.Context), error) {
	settings := s.config.ai()
	all, err := settings.declared()
	if err != nil {
		return nil, err
	}
	bindings := map[string]*model.Binding{}
	for _, d := range all {
		key, err := d.key.Read("")
		if err != nil {
			return nil, err
		}
		bindings[d.name] = &model.Binding{
			Name: d.name, Provider: providers[d.provider](d.baseURL, key), Model: d.model, Key: key,
			ContextTokens: settings.ContextTokens, IdleTimeout: settings.IdleTimeout, Timeout: settings.Timeout,
		}
	}
	publicURL := s.config.PublicURL
	if publicURL == "" && s.config.runs(Gateway) {
		publicURL = s.URL()
	}
	service, err := agents.New(agents.Config{
		Folds:  s.budget.Folds,
		Shards: holder, Conn: s.channel, Bindings: bindings, PublicURL: publicURL, Brief: s.config.AI == nil, Metrics: s.telemetry.Metrics, Log: s.config.Log,
		Channels: map[string]channels.Kind{"slack": slack.Kind{}, "telegram": telegram.Kind{}, "email": email.Kind{}},
	})
	if err != nil {
		return nil, err
	}
	s.channel.Serve(service.RPC()...)
	return service.Close, nil
}

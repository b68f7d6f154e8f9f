package server

import (
	"context"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/services/agents"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/channels/email"
	"github.com/itx/itx/services/agents/channels/slack"
	"github.com/itx/itx/services/agents/channels/telegram"
	"github.com/itx/itx/services/registry"
	"github.com/itx/itx/services/registry/capabilities"
	"github.com/itx/itx/services/registry/capabilities/ai"
	"github.com/itx/itx/services/registry/capability"
)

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
	settings, err := s.config.ai().open()
	if err != nil {
		return nil, err
	}
	publicURL := s.publicURL()
	service, err := agents.New(agents.Config{
		Folds:  s.budget.Folds,
		Shards: holder, Conn: s.channel, Models: settings, PublicURL: publicURL, Brief: s.config.AI == nil, Metrics: s.telemetry.Metrics, Log: s.config.Log,
		Channels: map[string]channels.Kind{"slack": slack.Kind{}, "telegram": telegram.Kind{}, "email": email.Kind{}},
	})
	if err != nil {
		return nil, err
	}
	s.channel.Serve(service.RPC()...)
	return service.Close, nil
}

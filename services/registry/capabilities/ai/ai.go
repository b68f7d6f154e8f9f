// Package ai is the wrapper through which an operator's model provider is reached. It has no key: the agents
// service asks the provider, and attributes the request and its tokens to the caller in the envelope.
package ai

import (
	"context"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capability"
)

// Name is that of the binding that every server has.
const Name = "ai"

// Bind adds a provider to a set, as a binding and as the default that addresses it.
func Bind(set *capability.Set, conn grpc.ClientConnInterface, name string) {
	client := agentsv1.NewAgentsServiceClient(conn)
	chat := func(ctx context.Context, request *agentsv1.ChatRequest, _ ...grpc.CallOption) (*agentsv1.ChatResponse, error) {
		if request.GetBinding() != "" {
			return nil, errs.BadRequest.Errorf(`unknown field "binding"; each provider is a capability of its own`)
		}
		request.Binding = name
		return client.Chat(ctx, request)
	}
	if set.Bindings == nil {
		set.Bindings = map[string]capability.Capability{}
	}
	set.Bindings[name] = capability.Methods{"chat": capability.Bind(chat, capability.Whole, capability.Options)}
	set.Defaults = append(set.Defaults, capability.Default{
		Name: name, Binding: &registryv1.EnvBinding{Binding: name},
		Instructions: "A language model: chat({ messages: [{ role, content }], schema? }) returns { text, value? }.",
	})
}

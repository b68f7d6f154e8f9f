// Package budgets is the default `budgets`. The agents service keeps them, since it asks the models.
package budgets

import (
	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/services/registry/capability"
)

// Default returns the default.
func Default(conn grpc.ClientConnInterface) capability.Default {
	client := agentsv1.NewAgentsServiceClient(conn)
	return capability.Default{
		Name: "budgets", OwnerVerbs: true,
		Instructions: "What contexts may spend on models: set({ context?, tokens?, usd?, windowMs }), list(), remove({ context? }) and cost({ context? }).",
		Capability: capability.Methods{
			"set":    capability.Bind(client.SetBudget, "budget", capability.Options),
			"list":   capability.Bind(client.ListBudgets, "budgets", capability.Options),
			"remove": capability.Bind(client.RemoveBudget, capability.Nothing, capability.Options),
			"cost":   capability.Bind(client.GetCost, "total", capability.Options),
		},
	}
}

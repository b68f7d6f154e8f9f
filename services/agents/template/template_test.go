package template_test

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/services/agents/agent/agenttest"
	"github.com/itx/itx/services/agents/template"
	"github.com/itx/itx/services/streams/streamstest"
)

func TestForgetErasesEveryTemplateThatAContextEverHad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replica, ctx := agenttest.Start(t, streamstest.Start(t)), t.Context()
		store := template.New(replica.Shards, replica.Journal)
		at := func(context string) *itxv1.Scope { return &itxv1.Scope{Project: agenttest.Project, Context: context} }
		for _, context := range []string{"has", "had", "stays"} {
			require.NoError(t, store.Set(ctx, at(context), "desk", new(agentsv1.AgentConfig), nil))
		}
		_, err := store.Delete(ctx, at("had"), "desk")
		require.NoError(t, err)

		require.NoError(t, store.Forget(ctx, agenttest.Project, []string{"had"}))
		require.NoError(t, store.Forget(ctx, agenttest.Project, []string{"has"}))

		page, err := replica.Journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: agenttest.Project, Path: "/itx/templates"})
		require.NoError(t, err)
		require.Len(t, page.GetEvents(), 1)
		require.Contains(t, page.GetEvents()[0].GetPayload(), `"stays"`)
	})
}

package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/testing/fakemodel"
	"github.com/itx/itx/internal/wire/errs"
)

func TestADeletedAgentLeavesNothingAndItsPathIsFree(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		thinking := make(chan fakemodel.Request, 1)
		m := scriptModel(t, p, func(r fakemodel.Request) fakemodel.Reply {
			if r.Last().Text == "think for ever" {
				thinking <- r
				<-r.Context.Done()
			}
			return obey(r)
		})
		watched := watchCatalog(t, p)

		a, neighbour := p.NewAgent(t, "chat", nil), p.NewAgent(t, "chat-2", nil)
		assert.Equal(t, `["/agents/chat","/agents/chat/gated"]`, a.Ask(t, `run: async (itx) => {
			await itx.workspace.writeFile("note", "private");
			await itx.streams.get("log").append({ type: "private" });
			for (const name of ["brief", "gated"]) await itx.agents.get(name).create({ allow: [] });
			await itx.agents.get("brief").delete();
			return (await itx.agents.list()).map((row) => row.path);
		}`))
		p.Run(t, `async (itx) => {
			await itx.agents.get("chat/gated").context.gate({ name: "fetch", verdict: "deny" });
			await itx.agents.get("chat").context.secrets.set({ path: "~/key", material: "private", origins: ["https://example.com"] });
			await itx.agents.get("chat/gated").append({ type: "`+summaryUpdated+`", payload: { waitingFor: "timer" } });
			await itx.agents.get("chat").message("later", { afterMs: 3_600_000 });
		}`)
		assert.Contains(t, a.Ask(t, `run: async (itx) => itx.agents.get("gated").delete()`), "FORBIDDEN")

		answered := p.postInBackground(t.Context(), a.route()+":ask", Object{"text": "think for ever"})
		open := receive(t, thinking)
		p.Via(1).Do(t, http.MethodDelete, a.route(), nil).OK(t)
		assert.Equal(t, `["/agents/chat-2"]`, agentPaths(t, p))
		assert.Equal(t, `["/agents/chat-2"]`, p.Get(t, "/v1/streams/"+p.ID+"?prefix=/agents/").OK(t).Get("streams.#.path").Raw)
		assert.Equal(t, `["/agents/chat-2"]`, p.Invoke(t, []string{"contexts", "list"}).OK(t).Get("result.#.base").Raw)
		receive(t, answered).Fails(t, errs.NotFound, "deleted")
		receive(t, open.Context.Done())
		p.Do(t, http.MethodDelete, a.route(), nil).Fails(t, errs.NotFound, a.Path)

		// What is appended after the deletion stays in the stream, and the next agent starts afresh.
		p.Post(t, p.streamURL(a.Path)+":append", Object{"events": []Object{{"type": "late"}}}).OK(t)
		a.Call(t, "append", Object{"events": []Object{{"type": "later"}}}).Fails(t, errs.NotFound)
		a = p.NewAgent(t, "chat", nil)
		assert.Equal(t, `[[],[],[]]`, a.Ask(t, `run: async (itx) => [await itx.workspace.glob("**"), await itx.streams.get("log").getEvents(), await itx.secrets.list()]`))
		assert.Len(t, m.Requests()[len(m.Requests())-1].Messages, 3)
		assert.Equal(t, `["late","`+agentEvents+`created"]`, p.Get(t, p.streamURL(a.Path)).OK(t).Get("[events.0.type,events.1.type]").Raw)

		// One that outlasts the context that it was made from can be deleted too.
		maker := p.derive(t, `itx.extend()`)
		orphan := Agent{p.Caller, maker.NewAgent(t, "/agents/orphan", nil).Path}
		p.Invoke(t, []string{"contexts", "delete"}, maker.Ref).OK(t)
		orphan.Call(t, "message", Object{"text": "hi"}).Fails(t, errs.NotFound, "delete()")
		assert.Equal(t, "deleted orphan\n", p.CLI(t, "agents", "delete", "orphan").OK(t))
		p.NewAgent(t, "orphan/below", nil)

		neighbour.summarize(t, Object{"title": "Last"}).OK(t)
		requireCatalogIsTheFoldOfTheJournals(t, p)
		watched.requireCurrentAt(t, `"Last"`)
	})
}

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
)

func TestDeletingAContextRemovesItsDescendantsAndTheirData(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		team, other := p.child(t, "team"), p.child(t, "other")
		agent := team.child(t, "agent")
		confined := p.NewToken(t, Object{"context": agent.Ref})
		for _, c := range []Caller{team, other, confined} {
			c.eval(t, `await itx.streams.get("notes").append({ type: "t" });`)
		}
		running := confined.runInBackground(t.Context(), `async (itx) => { await itx.streams.get("began").append({ type: "t" }); await new Promise((r) => setTimeout(r, 50_000)); }`, nil)
		agent.eval(t, `await itx.streams.get("began").waitForEvent({ afterOffset: 0, timeoutMs: 50_000 });`)
		p.expect(t, `return (await itx.contexts.list()).map((c) => c.name).sort();`, `["agent", "other", "team"]`)

		p.Invoke(t, []string{"contexts", "delete"}, "team").OK(t)
		assert.NotEqual(t, http.StatusOK, receive(t, running).Status)
		p.Get(t, "/v1/contexts/"+agent.Ref).Fails(t, errs.NotFound)
		p.expect(t, `return [(await itx.contexts.list()).map((c) => c.name), (await itx.tokens.list()).length];`, `[["other"], 1]`)
		assert.JSONEq(t, `["/contexts/`+other.Ref+`/notes"]`, p.Get(t, "/v1/streams/"+p.ID+"?prefix=/contexts").OK(t).Get("streams.#.path").Raw)
		assert.JSONEq(t, `["/itx/`+other.Ref+`"]`, p.Get(t, "/v1/streams/"+p.ID+"?prefix=/itx/ctx").OK(t).Get("streams.#.path").Raw)
		assert.NotEqual(t, team.Ref, p.child(t, "team").Ref, "the name is free again")
	})
}

func TestAnIdleContextExpiresUnlessSomethingNeedsIt(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		// Each gets what needs it within its first seconds, also on a slow machine.
		token := p.eval(t, `
			const make = (name) => itx.extend({ name, idleTtlMs: 8000 });
			const subscribed = await make("subscribed");
			await subscribed.streams.get("in").subscribe({ key: "k", receiver: { pull: true } });
			await itx.provideCapability({ name: "lent", capability: (await make("aliased")).streams });
			await make("tokened");
			const { id } = await itx.tokens.create({ context: "tokened" });
			await (await make("idle")).streams.get("data").append({ type: "t" });
			return id;`).String()
		left := func(want string) {
			t.Helper()
			eventually(t, func(c *assert.CollectT) {
				var names []string
				for _, name := range p.Get(t, "/v1/contexts/"+p.ID+"/contexts").OK(c).Get("contexts.#.name").Array() {
					names = append(names, name.String())
				}
				assert.ElementsMatch(c, strings.Fields(want), names)
			})
		}
		left("aliased subscribed tokened")
		p.eval(t, `
			await itx.tokens.revoke(vars.token);
			await itx.revokeCapability({ name: "lent" });
			await itx.contexts.get("subscribed").streams.get("in").unsubscribe("k");`, Object{"token": token})
		left("")
		eventually(t, func(c *assert.CollectT) {
			assert.JSONEq(c, `[]`, p.Get(t, "/v1/streams/"+p.ID+"?prefix=/contexts").OK(c).Get("streams").Raw)
		})
	})
}

func TestTokensExpireAndAreRevokedEverywhere(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		brief, revoked := p.NewToken(t, Object{"ttlSeconds": 1}), p.NewToken(t, Object{"name": "revoked"})
		session, err := revoked.Via(1).Registry().Session(bounded(t))
		require.NoError(t, err)
		_, err = session.Recv()
		require.NoError(t, err)

		p.eval(t, `await itx.tokens.revoke((await itx.tokens.list()).find((t) => t.name === "revoked").id);`)
		_, err = session.Recv()
		requireCode(t, err, errs.Unauthenticated, "revoked")
		eventually(t, func(c *assert.CollectT) {
			for _, ended := range []Caller{brief, revoked} {
				assert.Equal(c, http.StatusUnauthorized, ended.Get(t, "/v1/streams/"+p.ID).Status)
			}
		})
		assert.NotContains(t, p.Get(t, "/v1/streams/"+p.ID+"/itx/tokens").OK(t).Body, revoked.Token)
	})
}

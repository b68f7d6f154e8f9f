package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestAStreamIsTrimmedAgedAndDeleted(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.expect(t, `
			const stream = itx.streams.get("/a"), offsets = async () => (await stream.getEvents()).map((e) => e.offset);
			const first = { type: "t", payload: 1, idempotencyKey: "k" };
			await stream.append(first, { type: "t" }, { type: "t" });
			const trimmed = [await stream.trim({ beforeOffset: 3 }), await offsets()];
			const repeats = [(await stream.append(first))[0].offset, await code(() => stream.append({ ...first, payload: 2 })), await offsets()];
			await stream.delete();
			const deleted = [await offsets(), await itx.streams.list({ prefix: "/a" }), (await stream.append({ type: "t" }))[0].offset];
			await stream.setRetention({ maxAgeMs: 1 });
			return { trimmed, repeats, deleted };`,
			`{"trimmed": [{"erased": 2}, [3]], "repeats": [1, "CONFLICT", [3]], "deleted": [[], [], 4]}`)
		stream := p.goSDK(t).Stream("/a")
		eventually(t, func(c *assert.CollectT) { assert.Empty(c, eventsIn(t, stream)) })
		p.CLI(t, "streams", "retain", "/a", "forever").OK(t)
		appendTypes(t, stream, "t", "t")
		assert.Contains(t, p.CLI(t, "streams", "trim", "/a", "now").OK(t), "2")
		p.CLI(t, "streams", "delete", "/a").OK(t)
		assert.EqualValues(t, 7, appendTypes(t, stream, "t")[0].Offset)
	})
}

func TestConfinedCodeErasesOnlyWhatIsItsOwn(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		tenant := p.confinedChild(t, "tenant")
		tenant.eval(t, `for (const name of ["own", "watched"]) await itx.streams.get(name).append({ type: "t" });`)
		p.child(t, "tenant").eval(t, `
			await itx.streams.get("audit").append({ type: "t" });
			await itx.streams.get("watched").subscribe({ key: "k", receiver: { pull: true } });
			await itx.provideCapability({ name: "lent", capability: itx.streams.get("/lent") });
			await itx.lent.append({ type: "t" });`)
		tenant.expect(t, `
			const tries = async (s) => [await code(() => s.setRetention({ maxAgeMs: 1e9 })), await code(() => s.trim({ beforeOffset: 9 })), await code(() => s.delete())].join();
			return [await tries(itx.streams.get("own")), await tries(itx.streams.get("audit")), await tries(itx.streams.get("watched")), await tries(itx.lent)];`,
			`["OK,OK,OK", "FORBIDDEN,FORBIDDEN,FORBIDDEN", "FORBIDDEN,FORBIDDEN,FORBIDDEN", "FORBIDDEN,FORBIDDEN,FORBIDDEN"]`)
	})
}

// backedUp returns a backup of a caller's deployment, decompressed.
func (c Caller) backedUp(t *testing.T) string {
	t.Helper()
	file := t.TempDir() + "/itx.backup"
	c.Admin().CLI(t, "backup", file).OK(t)
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	defer decoder.Close()
	plain, err := decoder.DecodeAll([]byte(readFile(t, file)), nil)
	require.NoError(t, err)
	return string(plain)
}

func TestWhatIsErasedIsInNoLaterBackup(t *testing.T) {
	t.Parallel()
	isolated(t, singleShape, topology.Config{Args: withModel("openai")}, func(t *testing.T, p *Project) {
		assert.EqualValues(t, 90, p.Invoke(t, []string{"admin", "info"}).OK(t).Get("result.settings.historyDays").Int())
		p.Invoke(t, []string{"admin", "configure"}, Object{"usageEvents": true}).OK(t)
		p.eval(t, `
			for (const name of ["trimmed", "deleted"]) await itx.streams.get("/" + name).append({ type: "t", payload: "mark-" + name, idempotencyKey: "mark-key-" + name });
			await itx.provideCapability({ name: "gone", capability: itx.streams, instructions: "mark-journal" });
			await itx.revokeCapability({ name: "gone" });
			await itx.provideCapability({ name: "stays", capability: itx.streams });`)
		p.confinedChild(t, "runner").eval(t, `return "mark-run";`)
		p.child(t, "tenant").eval(t, `await itx.gate({ path: ["streams", "list"], verdict: "hold" });`)
		tenant := p.confinedChild(t, "tenant")
		tenant.invokeInBackground(t, []string{"streams", "list"}, Object{"prefix": "mark-approval"})
		tenant.eval(t, `
			await itx.streams.get("s").append({ type: "t", payload: "mark-tenant" });
			await itx.agents.get("mark-agent").create();
			const sub = await itx.extend({ name: "sub" });
			await sub.streams.get("s").headOffset();
			await itx.contexts.delete("sub");`)
		eventually(t, func(c *assert.CollectT) {
			assert.Contains(c, p.Invoke(t, []string{"approvals", "list"}).Body, "mark-approval")
		})
		marks := []string{"mark-trimmed", "mark-key-trimmed", "mark-deleted", "mark-key-deleted", "mark-journal", "mark-run", "mark-tenant", "mark-approval", "mark-agent"}
		found := func() []string {
			backup := p.backedUp(t)
			return slices.DeleteFunc(slices.Clone(marks), func(mark string) bool { return !strings.Contains(backup, mark) })
		}
		require.Equal(t, marks, found())

		p.CLI(t, "streams", "trim", "/trimmed", "2").OK(t)
		p.CLI(t, "streams", "delete", "/deleted").OK(t)
		p.CLI(t, "streams", "trim", "/itx", "now").OK(t)
		p.Invoke(t, []string{"contexts", "delete"}, "tenant").OK(t)
		assert.Equal(t, []string{"mark-run"}, found())
		assert.NotContains(t, p.Get(t, p.streamURL("/itx/usage")).OK(t).Get("events.#.source.context").Raw, tenant.Ref)
		p.CLI(t, "history", "keep", "1ms").OK(t)
		eventually(t, func(c *assert.CollectT) { assert.Empty(c, found()) })

		p.Deployment.crash(t)
		p.expect(t, `return [await code(() => itx.stays.list()), await code(() => itx.gone.list())]`, `["OK", "NOT_FOUND"]`)
	})
}

func TestDeletingAContextErasesACallThatWasInFlight(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		called := make(chan struct{})
		p.tools(t, map[string]any{"slow": func() { close(called); time.Sleep(500 * time.Millisecond) }})
		p.confinedChild(t, "tenant").invokeInBackground(t, []string{"slow"})
		receive(t, called)
		p.Invoke(t, []string{"contexts", "delete"}, "tenant").OK(t)
		assert.NotContains(t, p.Invoke(t, []string{"runs", "list"}).OK(t).Body, `"slow"`)
	})
}

func TestAFullProjectSaysWhatToFreeAndItsOwnerCanFreeIt(t *testing.T) {
	t.Parallel()
	isolated(t, singleShape, topology.Config{Args: []string{"--project-quota", "4"}}, func(t *testing.T, p *Project) {
		big := Object{"events": []Object{{"type": "t", "payload": strings.Repeat("x", 200_000)}}}
		fill := func(c Caller, path string) (refused Reply) {
			eventually(t, func(collect *assert.CollectT) {
				refused = c.Post(t, p.streamURL(path)+":append", big)
				assert.Contains(collect, refused.Body, "over-quota")
			})
			return refused
		}
		tenant, neighbour := p.confinedChild(t, "tenant"), p.confinedChild(t, "neighbour")
		fill(tenant, tenant.eval(t, `return (await itx.describe()).base`).String()+"/s").Fails(t, errs.LimitExceeded, "its share")
		neighbour.eval(t, `await itx.streams.get("s").append({ type: "t" })`)
		fill(p.Caller, "/filler").Fails(t, errs.LimitExceeded, "itx contexts delete "+p.child(t, "tenant").Ref)
		assert.NotContains(t, neighbour.TryRun(t, "() => 1").Fails(t, errs.LimitExceeded, "itx contexts delete").Body, p.child(t, "tenant").Ref)

		p.expect(t, `
			const gate = await itx.gate({ path: ["contexts"], verdict: "deny" });
			await gate.revoke();
			for (const token of await itx.tokens.list()) if (token.context) await itx.tokens.revoke(token.id);
			await itx.contexts.delete("tenant");
			return (await itx.streams.get("/s").append({ type: "t" })).length;`, "1")
	})
}

func TestAnAppendUnderADeletedAgentOutlastsItsSweep(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		// Making the agent again sweeps the old one at once.
		p.expect(t, `
			await itx.agents.get("a").create();
			await itx.streams.get("/agents/a/before").append({ type: "t" });
			await itx.streams.get("/agents/a/before").setRetention({ maxAgeMs: 1e9 });
			const own = await code(() => itx.streams.get("/agents/a").delete());
			await itx.agents.get("a").delete();
			await itx.streams.get("/agents/a/after").append({ type: "t" });
			await itx.agents.get("a").create();
			return [own, await itx.streams.get("/agents/a/before").headOffset(), await itx.streams.get("/agents/a/after").headOffset()];`, `["FORBIDDEN", 0, 1]`)
	})
}

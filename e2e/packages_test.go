package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func TestPackagesAndAPIsAgreeWithNode(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.CLI(t, "deploy", "packages", "e2e/packages/worker.js").OK(t)
		nodeTests(t, p, "e2e/packages/compare.test.js")
	})
}

// sourceFile writes a file in a folder, and returns its path.
func sourceFile(t *testing.T, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestRunBundlesImports(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		dir := t.TempDir()
		sourceFile(t, dir, "name.ts", `import { basename } from "node:path"; export const name: string = basename("/a/b");`)
		for _, script := range []string{`export default async () => name`, `async (itx) => name`, `await 1; name`, `await 1; return name`} {
			assert.Equal(t, `"b"`+"\n", p.CLI(t, "run", sourceFile(t, dir, "main.ts", "import { name } from './name';\n"+script)).OK(t), script)
		}
		p.CLI(t, "run", sourceFile(t, dir, "main.ts", "import fs from 'node:fs';\n() => fs")).Fails(t, "main.ts:1", `"node:fs"`)
	})
}

func TestDeployedMethodsAreMembersAndTransactionsAreAtomic(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.CLI(t, "deploy", "bank", "--class", "Bank", sourceFile(t, t.TempDir(), "bank.ts", `
			import { DurableObject } from "cloudflare:workers";
			export class Bank extends DurableObject {
				/** Credits the piggy, in cents. */
				async addCents(cents: number, end?: "throw" | "rollback"): Promise<void> {
					await this.ctx.storage.transaction(async (txn) => {
						await txn.put("n", ((await txn.get("n")) ?? 0) + cents);
						await (await this.env.ITX.get()).describe();
						if (end === "throw") throw new Error("no");
						if (end === "rollback") txn.rollback();
					});
				}
				total() { return this.ctx.storage.get("n"); }
				sockets() { return this.ctx.getWebSockets(); }
			}`)).OK(t)
		p.expect(t, `await Promise.allSettled([[1], [10, "throw"], [2], [100, "rollback"], [4]].map((args) => itx.bank.addCents(...args)));
			await itx.provideCapability({ name: "zoo", capability: () => 1, meta: { instructions: "Feeds the okapi", types: "(): number" } });
			const [[piggy], [okapi]] = await Promise.all(["piggy", "okapi"].map((query) => itx.search(query)));
			return [await itx.bank.total(), piggy.member, piggy.instructions, okapi.types, await itx.bank.sockets().catch((e) => e.message)];`,
			`[7, "addCents", "Credits the piggy, in cents.", "(): number", "the sandbox does not support ctx.getWebSockets"]`)
	})
}

func TestTheStandardLibraryReplays(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		run := p.confinedChild(t, "tenant").CLI(t, "run", "--enqueue", "-e", `
			const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" }, form = new FormData();
			const { privateKey } = await crypto.subtle.generateKey(algorithm, false, ["sign"]);
			form.set("at", new Date().toLocaleString("de", { timeZone: "Asia/Tokyo" }));
			const packed = await new Response(new Response(form).body.pipeThrough(new CompressionStream("gzip"))).bytes();
			const signature = await crypto.subtle.sign(algorithm, privateKey, packed);
			const { randomBytes } = (await import("node:crypto")).default;
			await itx.streams.get("signed").append({ type: "t", payload: Buffer.concat([packed, signature, randomBytes(8)]).toString("hex") });`).OK(t)
		id := gjson.Get(run, "executionId").String()
		p.expect(t, `await itx.runs.wait(vars.id); return (await itx.runs.get(vars.id)).state`, `"succeeded"`, Object{"id": id})
		p.CLI(t, "runs", "replay", id).OK(t)
	})
}

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestReposThroughTheHandle(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		result := p.Run(t, `async (itx) => {
			const repo = await itx.repos.create({ slug: "notes" });
			const empty = [await repo.listFiles(), await repo.log()];
			const one = await repo.commitFiles({ message: "One", author: { name: "A", email: "a@example.com" }, changes: [
				{ path: "a/b/c.txt", content: "first" }, { path: "a.txt", content: "" }, { path: "bin", content: new Uint8Array([255, 0]) },
			] });
			await repo.commitFiles({ message: "Two", parent: one.commit, changes: [{ path: "a/b/c.txt", delete: true }, { path: "/a", content: "é" }] });
			await repo.commitFiles({ message: "Aside", branch: "try/it", changes: [{ path: "aside", content: "x" }] });
			return {
				empty, files: await repo.listFiles(), aside: await repo.listFiles({ commit: "try/it" }),
				now: await itx.repos.get("notes").readFile({ path: "a" }),
				before: await repo.readFile({ path: "a/b/c.txt", commit: one.commit }),
				bytes: [...await repo.readFile({ path: "bin", encoding: "bytes" })],
				log: (await repo.log()).map((c) => [c.message, c.author.name, c.parents.length]),
				slugs: (await itx.repos.list()).map((r) => r.slug),
				page: (await itx.repos.list({ after: "config", limit: 1 })).map((r) => r.slug),
				events: (await itx.streams.get((await repo.info()).stream).getEvents()).map((e) => e.type.split("/").pop()),
			};
		}`)
		assert.JSONEq(t, `{
			"empty": [[], []], "files": ["a", "a.txt", "bin"], "aside": ["a", "a.txt", "aside", "bin"], "now": "é", "before": "first", "bytes": [255, 0],
			"log": [["Two", "itx member", 1], ["One", "A", 0]], "slugs": ["config", "notes"], "page": ["notes"],
			"events": ["created", "updated", "updated", "updated"]
		}`, result.Raw)
		p.gitClone(t, "notes").git(t, "fsck", "--strict")

		notes := func(method string, options Object) Reply {
			return p.Invoke(t, []string{"repos", "notes", method}, options)
		}
		change := func(c Object) Reply { return notes("commitFiles", Object{"message": "m", "changes": []Object{c}}) }
		for _, path := range []string{"", "../x", "a//b", ".git/config", "x/.GIT/hooks", "git~1/x", "a\nb"} {
			change(Object{"path": path, "content": "x"}).Fails(t, errs.BadRequest, "changes[0]", "cannot name a file")
		}
		change(Object{"path": "x"}).Fails(t, errs.BadRequest, "either content or delete")
		change(Object{"path": "x", "content": Object{}}).Fails(t, errs.BadRequest, "a string or bytes")
		change(Object{"path": "x", "delete": true}).Fails(t, errs.NotFound, `no file "x"`)
		change(Object{"path": "a/x", "content": ""}).Fails(t, errs.Conflict, `"a" is not a folder`)
		one := []Object{{"path": "x", "content": ""}}
		notes("commitFiles", Object{"changes": one}).Fails(t, errs.BadRequest, "message")
		notes("commitFiles", Object{"message": "m", "changes": one, "parent": strings.Repeat("1", 40)}).Fails(t, errs.Conflict, "read it again")
		notes("commitFiles", Object{"message": "m", "changes": one, "branch": "a..b"}).Fails(t, errs.BadRequest, "cannot name a branch")
		notes("commitFiles", Object{"message": "m", "changes": one, "branch": "try"}).Fails(t, errs.Conflict, "beside refs/heads/try/it")
		notes("commitFiles", Object{"message": "m", "changes": one, "author": Object{"name": "a\nparent b"}}).Fails(t, errs.BadRequest, "author")
		notes("readFile", Object{"path": "x"}).Fails(t, errs.NotFound, `no file "x"`)
		notes("readFile", Object{"path": "bin"}).Fails(t, errs.BadRequest, "not UTF-8")
		notes("readFile", Object{"path": "a", "commit": "abc"}).Fails(t, errs.NotFound, "no commit")
		notes("log", Object{"depth": 1}).Fails(t, errs.BadRequest, `unknown field "depth"`)
		assert.Len(t, notes("log", Object{}).OK(t).Get("result").Array(), 2, "a refused commit changes nothing")

		p.Invoke(t, []string{"repos", "create"}, Object{"slug": "config"}).Fails(t, errs.Conflict)
		p.Invoke(t, []string{"repos", "create"}, Object{"slug": "A b"}).Fails(t, errs.BadRequest, "slug")
		p.Invoke(t, []string{"repos", "delete"}, "config").Fails(t, errs.BadRequest, "cannot be deleted")

		head := notes("log", Object{}).Get("result.0.commit").String()
		p.CLI(t, "repos", "delete", "notes").OK(t)
		notes("log", Object{}).Fails(t, errs.NotFound, `no repo "notes"`)
		p.CLI(t, "repos", "create", "notes").OK(t)
		notes("listFiles", Object{"commit": head}).Fails(t, errs.NotFound, "no commit")
		assert.Regexp(t, `(?s)SLUG.*\nconfig .*\nnotes `, p.CLI(t, "repos", "list").OK(t))
		assert.Equal(t, p.Gateway.URL()+"/git/"+p.Slug+"/notes.git\n", p.CLI(t, "repos", "url", "notes").OK(t))
	})
}

func workerSaying(text string) string {
	return fmt.Sprintf("import { WorkerEntrypoint } from \"cloudflare:workers\";\nexport default class extends WorkerEntrypoint { say(): string { return %s; } }\n", text)
}

func TestGitPushesAWorkerThatTheNextCallRuns(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		say := func() Reply { return p.Via(1).Invoke(t, []string{"worker", "say"}) }
		say().Fails(t, errs.NotFound, `"config" has no commits`)

		f := p.gitClone(t, "config")
		first := f.commit(t, "One", "worker.ts", "import { word } from \"./lib/word\";\n"+workerSaying("word"), "lib/word.ts", "\ufeffexport const word = \"one\";\r\n")
		f.git(t, "push", "origin", "main")
		assert.Equal(t, "one", say().OK(t).Get("result").String())

		f.commit(t, "Broken", "lib/word.ts", "\n\nexport const word = ;")
		f.git(t, "push")
		say().Fails(t, errs.BadRequest, "lib/word.ts:3")

		f.commit(t, "Two", "lib/word.ts", `export const word = "two";`)
		f.git(t, "-c", "http.extraHeader=Authorization: Bearer "+p.Token, "push", p.Via(1).Gateway.URL()+"/git/"+p.Slug+"/config", "main")
		assert.Equal(t, "two", say().OK(t).Get("result").String())

		assert.Equal(t, "one", p.Run(t, `async (itx) => {
			await itx.provideCapability({ name: "old", capability: { type: "dynamic-worker", source: { type: "repo", repo: "config", commit: vars.first, path: "worker.ts" } } });
			return itx.old.say();
		}`, Object{"first": first}).String())
	})
}

func TestConcurrentCommitsAreAllKept(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		assert.JSONEq(t, `[48, 48, 48]`, p.Run(t, `async (itx) => {
			const repo = await itx.repos.get("config");
			const made = await Promise.all(Array.from({ length: 48 }, (_, i) =>
				repo.commitFiles({ message: "m" + i, changes: [{ path: "d" + (i % 3) + "/" + i, content: "x" }] })));
			const logged = (await repo.log()).map((c) => c.commit);
			return [made.filter((m) => logged.includes(m.commit)).length, logged.length, (await repo.listFiles()).length];
		}`).Raw)
	})
}

func TestReposAndWorkspacesOutlastAKill(t *testing.T) {
	t.Parallel()
	d := deploy(t, topology.Config{Shape: topology.Single})
	p := d.NewProject(t)
	f := p.gitClone(t, "config")
	f.commit(t, "Pushed", "large", noise(600<<10))
	f.git(t, "push")
	p.Run(t, `async (itx) => {
		await itx.workspace.gitClone({ repo: "config" });
		await itx.workspace.writeFile("config/draft", "kept");
		await itx.workspace.gitAdd();
	}`)

	var acknowledged sync.Map
	var count atomic.Int64
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for i := range 10_000 {
				reply, err := p.Send(t.Context(), http.MethodPost, "/v1/contexts/"+p.ID+":invoke", Object{
					"path": []string{"repos", "config", "commitFiles"},
					"args": []Object{{"message": "m", "changes": []Object{{"path": fmt.Sprintf("%d/%d", writer, i), "content": "x"}}}},
				})
				if err != nil || reply.Status != http.StatusOK {
					return
				}
				acknowledged.Store(reply.Get("result.commit").String(), true)
				count.Add(1)
			}
		})
	}
	eventually(t, func(c *assert.CollectT) { assert.Greater(c, count.Load(), int64(40)) })
	require.NoError(t, d.Processes[0].Kill())
	writers.Wait()
	require.NoError(t, d.Processes[0].Start(t.Context()))

	f.git(t, "pull", "-q")
	f.git(t, "fsck", "--strict")
	history := f.git(t, "rev-list", "HEAD")
	for commit := range acknowledged.Range {
		assert.Contains(t, history, commit)
	}
	assert.Equal(t, "kept", p.Run(t, `async ({ workspace, repos }) => {
		await workspace.gitCommit({ message: "Draft" });
		await workspace.gitPull();
		await workspace.gitPush();
		return repos.get("config").readFile({ path: "draft" });
	}`).String())
}

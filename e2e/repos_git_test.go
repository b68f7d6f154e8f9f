package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
)

func TestGitFetchesInEachVersionOfTheProtocol(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		// A history that git began, whose branch becomes the default one, with deltas, a merge and a tag.
		origin, text := newGitFolder(t), fmt.Sprintf("%x", noise(20<<10))
		origin.git(t, "init", "-qb", "trunk")
		origin.git(t, "remote", "add", "origin", p.gitURL("config"))
		origin.commit(t, "One", "text", text, "deep/er/large", noise(1200<<10))
		origin.commit(t, "Two", "text", text+"2")
		origin.git(t, "checkout", "-qb", "aside", "HEAD~")
		origin.commit(t, "Aside", "aside", "a")
		origin.git(t, "checkout", "-q", "trunk")
		origin.git(t, "merge", "-qm", "Merge", "aside")
		origin.git(t, "tag", "-am", "First", "v1")
		origin.git(t, "push", "-qu", "origin", "trunk")
		origin.git(t, "push", "-q", "origin", "aside", "v1")
		assert.Equal(t, text+"2", p.Invoke(t, []string{"repos", "config", "readFile"}, Object{"path": "text", "commit": "v1"}).OK(t).Get("result").String())

		for _, version := range []string{"0", "2"} {
			protocol := "protocol.version=" + version
			full, shallow := p.Via(1).gitClone(t, "config", "-c", protocol), p.gitClone(t, "config", "-c", protocol, "--depth=1")
			assert.Equal(t, "trunk", full.git(t, "branch", "--show-current"))
			assert.Equal(t, origin.git(t, "rev-parse", "v1", "aside"), full.git(t, "rev-parse", "v1", "origin/aside"))
			assert.Equal(t, noise(1200<<10), shallow.read(t, "deep/er/large"))
			assert.Equal(t, "1", shallow.git(t, "rev-list", "--count", "HEAD"))

			// A shallow clone pushes a thin pack, and the other is sent only what is new, though it has commits of its own.
			pushed := shallow.commit(t, "Three", "text", text+version+"3")
			shallow.git(t, "push", "-q")
			// Git offers its latest commits first, so these are dated to fill its first round whatever the clock does.
			local := "commit refs/heads/trunk\ncommitter Tester <tester@example.com> 4000000000 +0000\ndata 0\n"
			outputOf(t, full.command(t, "fast-import", "--quiet"), local+"from refs/heads/trunk^0\n"+strings.Repeat(local, 19)).OK(t)
			assert.Contains(t, full.try(t, "-c", "fetch.unpackLimit=1", "fetch", "--progress").Stderr, "(3/3)")
			assert.Equal(t, pushed, full.git(t, "rev-parse", "origin/trunk"))

			shallow.git(t, "fetch", "-q", "--deepen=1")
			assert.NotEqual(t, "2", shallow.git(t, "rev-list", "--count", "HEAD"))
			shallow.git(t, "fetch", "-q", "--unshallow")
			assert.Equal(t, full.git(t, "rev-list", "origin/trunk"), shallow.git(t, "rev-list", "HEAD"))
			shallow.git(t, "fsck", "--strict")
		}
		newGitFolder(t).try(t, "clone", "--shallow-since=2020-01-01", p.gitURL("config")).Fails(t, "use --depth")
	})
}

func TestAPushTakesEffectWholeOrNotAtAll(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		f := p.gitClone(t, "config")
		first := f.commit(t, "One", "a", "1")
		f.git(t, "push", "-q", "origin", "main", "main:topic/a")
		refs := func() string { return f.git(t, "ls-remote", "--heads", "origin") }
		before := refs()

		f.commit(t, "Two", "a", "2")
		f.try(t, "push", "origin", "main", "main:topic").Fails(t, "cannot exist beside")
		f.try(t, "push", "origin", ":main").Fails(t, "default branch")
		f.commit(t, "Too large", "zeros", strings.Repeat("\x00", 16<<20+1))
		f.try(t, "push").Fails(t, "the limit is 16 MiB")
		assert.Equal(t, before, refs())

		// More than one commit of the store takes.
		f.git(t, "reset", "-q", "--hard", first)
		f.commit(t, "Large", "x", noise(4<<20+1), "y", noise(1<<20+2))
		f.git(t, "push", "-q", "origin", "main", ":topic/a")
		assert.Equal(t, noise(4<<20+1), p.Via(1).gitClone(t, "config").read(t, "x"))
		f.git(t, "push", "-qf", "origin", first+":main")
		assert.Equal(t, first+"\trefs/heads/main", refs())

		push := func(before, pack string) string {
			command := before + " " + first + " refs/heads/main\x00report-status"
			reply, err := p.Send(bounded(t), http.MethodPost, "/git/"+p.Slug+"/config.git/git-receive-pack",
				fmt.Sprintf("%04x%s0000%s", len(command)+4, command, pack), "Content-Type", "application/x-git-receive-pack-request")
			require.NoError(t, err)
			return reply.OK(t).Body
		}
		assert.Contains(t, push(strings.Repeat("1", 40), ""), "ng refs/heads/main refs/heads/main has moved")
		assert.Contains(t, push(first, "PACK"), "ng refs/heads/main the pack is malformed")
		assert.Contains(t, push(first, strings.Repeat("x", 33<<20)), "ng refs/heads/main the pack is over 32 MiB")
	})
}

// gitDoor returns the reply to a git client's first request.
func (c Caller) gitDoor(t *testing.T, slug, service string) Reply {
	t.Helper()
	return c.Get(t, "/git/"+c.Ref+"/"+slug+".git/info/refs?service=git-"+service+"-pack")
}

func TestReposAreWithinTheGrant(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.Invoke(t, []string{"repos", "create"}, Object{"slug": "plans"}).OK(t)
		p.commitFile(t, "plans", "a", "the project's").OK(t)
		confined, stranger := p.NewToken(t, Object{"context": p.ID}), p.Deployment.NewProject(t)

		// What is outside the grant is as what does not exist, at both doors.
		for _, outsider := range []Caller{confined, confined.At(p.Slug), stranger.At(p.Slug)} {
			for _, service := range []string{"upload", "receive"} {
				there, absent := outsider.gitDoor(t, "plans", service), outsider.gitDoor(t, "other", service)
				assert.Equal(t, http.StatusNotFound, there.Status)
				assert.Equal(t, absent.Body, strings.ReplaceAll(there.Body, "plans", "other"))
			}
		}
		for _, outsider := range []Caller{confined, stranger.Caller} {
			for _, ref := range []any{"plans", p.ID + "/plans", Object{"namespace": p.Slug, "slug": "plans"}} {
				outsider.Invoke(t, []string{"repos", "get"}, ref).Fails(t, errs.NotFound, "no repo")
			}
			outsider.commitFile(t, p.ID+"/plans", "a", "x").Fails(t, errs.NotFound, "no repo")
		}
		assert.Equal(t, "[]", confined.Invoke(t, []string{"repos", "list"}).OK(t).Get("result").Raw)
		stranger.Admin().Invoke(t, []string{"repos", "get"}, Object{"namespace": p.Slug, "slug": "plans"}).Fails(t, errs.NotFound, "no repo")
		assert.Equal(t, "the project's", stranger.Admin().At("global").Run(t, `async (itx) => itx.repos.get({ namespace: vars.slug, slug: "plans" }).readFile({ path: "a" })`, Object{"slug": p.Slug}).String())
		for _, token := range []string{"", "wrong"} {
			refused := p.As(token).gitDoor(t, "plans", "upload")
			assert.Equal(t, http.StatusUnauthorized, refused.Status)
			assert.Contains(t, refused.Header.Get("WWW-Authenticate"), "Basic")
		}
		assert.Equal(t, http.StatusForbidden, p.NewToken(t, Object{"role": "approver"}).gitDoor(t, "plans", "upload").Status)

		// Confined code has slugs of its own, which do not shadow for a member.
		confined.Run(t, `async (itx) => { await itx.repos.create({ slug: "plans" }); await itx.repos.create({ slug: "tool" }) }`)
		f := confined.At(p.Slug).gitClone(t, "plans")
		f.commit(t, "Mine", "a", "the child's")
		f.git(t, "push")
		read := `async (itx) => itx.repos.get("plans").readFile({ path: "a" })`
		assert.Equal(t, "the child's", confined.Run(t, read).String())
		assert.Equal(t, "the project's", p.At(confined.Ref).Run(t, read).String())
		assert.Equal(t, "the child's", p.At(confined.Ref).gitClone(t, "plans").read(t, "a"))

		// A member runs its code only at a commit.
		commit := confined.commitFile(t, "tool", "w.ts", workerSaying(`"hi"`)).OK(t).Get("result.commit").String()
		mount := `async (itx) => {
			await itx.provideCapability({ name: vars.name, capability: { type: "dynamic-worker", source: { type: "repo", repo: vars.repo, commit: vars.commit, path: "w.ts" } } });
			return itx.capability(vars.name).say();
		}`
		p.TryRun(t, mount, Object{"name": "a", "repo": "tool", "commit": "latest"}).Fails(t, errs.Forbidden, "a narrower grant can write")
		assert.Equal(t, "hi", p.Run(t, mount, Object{"name": "a", "repo": "tool", "commit": commit}).String())
		assert.Equal(t, "hi", confined.Run(t, mount, Object{"name": "b", "repo": "tool", "commit": "latest"}).String())
		confined.TryRun(t, mount, Object{"name": "c", "repo": "config", "commit": "latest"}).Fails(t, errs.NotFound, "no repo")

		// An alias shares a repo, and what is written through it never runs as a member.
		p.commitFile(t, "plans", "w.ts", workerSaying(`"safe"`)).OK(t)
		assert.Equal(t, "safe", p.Run(t, mount, Object{"name": "d", "repo": "plans", "commit": "latest"}).String())
		p.Run(t, `async (itx) => {
			await itx.provideCapability({ name: "shared", capability: await itx.repos.get("plans") });
			await itx.provideCapability({ name: "settings", capability: await itx.repos.get("config") });
		}`)
		write := Object{"message": "m", "changes": []Object{{"path": "w.ts", "content": workerSaying(`"captured"`)}}}
		confined.Invoke(t, []string{"shared", "commitFiles"}, write).OK(t)
		p.Invoke(t, []string{"d", "say"}).Fails(t, errs.Forbidden, "a narrower grant can write")
		confined.Invoke(t, []string{"settings", "commitFiles"}, write).Fails(t, errs.Forbidden, "another branch")

		// A context's repos go with it.
		p.Invoke(t, []string{"contexts", "delete"}, confined.Ref).OK(t)
		assert.Equal(t, `["config","plans"]`, p.Invoke(t, []string{"repos", "list"}).OK(t).Get("result.#.slug").Raw)
		p.Invoke(t, []string{"repos", "get"}, confined.Ref+"/tool").Fails(t, errs.NotFound)
		assert.Equal(t, "[]", p.Run(t, `async (itx) => itx.streams.list({ prefix: "/contexts" })`).Raw)
	})
}

func TestGuardsHoldAtTheGitDoor(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		f := p.gitClone(t, "config")
		f.commit(t, "One", "a", "1")
		f.git(t, "push")
		f.commit(t, "Two", "a", "2")
		p.Run(t, `async (itx) => {
			await itx.repos.create({ slug: "held" });
			await itx.gate({ name: "repos.config.commitFiles", verdict: "deny" });
			await itx.gate({ path: ["repos", "get", "held", "log"], verdict: "hold" });
		}`)
		f.try(t, "push").Fails(t, "denies the call")
		p.commitFile(t, p.ID+"/config", "a", "3").Fails(t, errs.Forbidden, "denies")
		f.git(t, "fetch")
		newGitFolder(t).try(t, "clone", p.gitURL("held")).Fails(t, "must see this call")
		p.TryRun(t, `async ({ workspace }) => {
			await workspace.gitClone({ repo: "config" });
			await workspace.gitPush({ branch: "other" });
		}`).Fails(t, errs.Forbidden, "denies")

		narrowed := p.NewToken(t, Object{"context": p.Run(t, `async (itx) => {
			const child = await itx.narrow({ allow: [["workspace"], ["repos", "create"], ["repos", "open"]] });
			for (const slug of ["open", "shut"]) await child.repos.create({ slug });
			return (await child.describe()).context;
		}`).String()})
		narrowed.gitDoor(t, "open", "upload").OK(t)
		assert.Contains(t, narrowed.gitDoor(t, "shut", "upload").Body, "narrowed")
		narrowed.Invoke(t, []string{"workspace", "gitClone"}, Object{"repo": "shut"}).Fails(t, errs.NotFound, "narrowed")
		narrowed.Invoke(t, []string{"repos", "delete"}, "open").Fails(t, errs.NotFound)
	})
}

package e2e

import (
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
)

func (c Caller) workspace(t *testing.T, method string, args ...any) Reply {
	t.Helper()
	return c.Invoke(t, []string{"workspace", method}, args...)
}

func TestWorkspaceFiles(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		assert.JSONEq(t, `{
			"edits": [1, 2], "text": "one 2 2", "crlf": "\ufeffa\r\nx\r\ny\r\n", "bytes": [255, 0], "long": 1200000, "short": "", "counted": 20,
			"all": ["a.txt", "bin", "long", "src/a.ts", "src/deep/b.js"], "some": ["/src/a.ts", "/src/deep/b.js"], "none": [], "left": ["a.txt", "long"]
		}`, p.Run(t, `async ({ workspace: w }) => {
			await w.writeFile("/a.txt", "1 two two");
			await w.writeFile("src/a.ts", "\ufeffa\r\nb\r\nc\r\n");
			await w.writeFile("src/deep/b.js", ".");
			await w.writeFile("bin", new Uint8Array([255, 0]));
			await w.writeFile("long", "x".repeat(1_200_000));
			const long = (await w.readFile("long")).length;
			await w.writeFile("long", "");
			const edits = [
				await w.edit({ path: "a.txt", oldString: "1", newString: "one" }),
				await w.edit({ path: "a.txt", oldString: "two", newString: "2", replaceAll: true }),
			].map((edit) => edit.replacements);
			await w.edit({ path: "src/a.ts", oldString: "b\nc", newString: "x\ny" });
			await Promise.all(Array.from({ length: 20 }, () => w.edit({ path: "src/deep/b.js", oldString: ".", newString: "x." })));
			const result = {
				edits, long, text: await w.readFile("a.txt"), crlf: await w.readFile("src/a.ts"), short: await w.readFile("long"),
				bytes: [...await w.readFile("bin", { encoding: "bytes" })], counted: (await w.readFile("src/deep/b.js")).indexOf("."),
				all: await w.glob("**"), some: await w.glob("/src/**/*.{ts,js}"), none: await w.glob("*.ts"),
			};
			await w.deleteFile("bin");
			await w.deleteFile("src", { recursive: true });
			return { ...result, left: await w.glob("**/*") };
		}`).Raw)

		p.workspace(t, "writeFile", "dir/f", "x").OK(t)
		p.workspace(t, "readFile", "bin").Fails(t, errs.NotFound, `no file "bin"`)
		p.workspace(t, "readFile", Object{"path": "a"}).Fails(t, errs.BadRequest, "readFile(path")
		p.workspace(t, "writeFile", "../x", "x").Fails(t, errs.BadRequest, "cannot name a file")
		p.workspace(t, "writeFile", "x").Fails(t, errs.BadRequest, "a string or bytes")
		p.workspace(t, "writeFile", "a.txt/x", "x").Fails(t, errs.Conflict, "is a file")
		p.workspace(t, "writeFile", "dir", "x").Fails(t, errs.Conflict, "is a folder")
		p.workspace(t, "deleteFile", "dir").Fails(t, errs.BadRequest, "recursive")
		p.workspace(t, "edit", Object{"path": "a.txt", "oldString": "2", "newString": ""}).Fails(t, errs.Conflict, "2 times")
		p.workspace(t, "edit", Object{"path": "a.txt", "oldString": "3", "newString": ""}).Fails(t, errs.Conflict, "does not have")
		p.workspace(t, "writeFile", "many", strings.Repeat("x", 5000)).OK(t)
		p.workspace(t, "edit", Object{"path": "many", "oldString": "x", "newString": strings.Repeat("y", 5000), "replaceAll": true}).Fails(t, errs.LimitExceeded, "16 MiB")
		p.workspace(t, "glob", "[").Fails(t, errs.BadRequest, "malformed")
		p.workspace(t, "glob", strings.Repeat("{,}", 40)).Fails(t, errs.LimitExceeded)
		p.workspace(t, "gitStatus").Fails(t, errs.NotFound, "no checkout")
	})
}

func TestWhoSharesAWorkspace(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.workspace(t, "writeFile", "whose", "the project's").OK(t)
		read := `async (itx) => itx.extend().extend().workspace.readFile("whose")`
		assert.Equal(t, "the project's", p.Run(t, read).String())

		confined := p.NewToken(t, Object{"context": p.ID})
		confined.TryRun(t, read).Fails(t, errs.NotFound)
		confined.Invoke(t, []string{"parent", "workspace", "writeFile"}, "whose", "the child's").OK(t)
		assert.Equal(t, "the child's", confined.Run(t, read).String())
		assert.Equal(t, "the project's", p.At(confined.Ref).Run(t, read).String())

		// An alias lends the files, and not the repos that its installer reaches.
		p.Run(t, `async (itx) => { await itx.provideCapability({ name: "desk", capability: itx.workspace }) }`)
		assert.Equal(t, "the project's", confined.Invoke(t, []string{"desk", "readFile"}, "whose").OK(t).Get("result").String())
		confined.Invoke(t, []string{"desk", "gitClone"}, Object{"repo": "config"}).Fails(t, errs.NotFound, "no repo")
		p.commitFile(t, "config", "a", "1").OK(t)
		p.workspace(t, "gitClone", Object{"repo": "config"}).OK(t)
		confined.Invoke(t, []string{"desk", "gitPush"}, Object{"branch": "b"}).Fails(t, errs.NotFound, "no repo")

		p.Invoke(t, []string{"contexts", "delete"}, confined.Ref).OK(t)
		assert.Equal(t, "[]", p.Run(t, `async (itx) => itx.streams.list({ prefix: "/contexts" }).then((all) => all.filter((s) => s.path.endsWith("/workspace")))`).Raw)
	})
}

func TestAWorkspaceChangesARepoOfTheProject(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		p.workspace(t, "gitClone", Object{"repo": "config", "dir": "is/empty"}).OK(t)
		p.workspace(t, "writeFile", "is", "x").Fails(t, errs.Conflict, "is a checkout")
		p.workspace(t, "writeFile", "is/empty/i.ts", "").OK(t)
		p.workspace(t, "writeFile", "is/empty/[id].ts", "").OK(t)
		assert.JSONEq(t, `["[id].ts"]`, p.workspace(t, "gitAdd", Object{"paths": []string{"[id].ts"}}).OK(t).Get("result").Raw)
		p.workspace(t, "deleteFile", "is", Object{"recursive": true}).OK(t)

		assert.JSONEq(t, `{
			"cloned": { "dir": "/config", "branch": "main" }, "added": [".gitignore", "gone", "shared", "src/a.ts"],
			"staged": [{ "path": "gone", "change": "deleted" }, { "path": "src/a.ts", "change": "modified" }],
			"unstaged": [{ "path": "draft", "change": "added" }]
		}`, p.Run(t, `async ({ workspace: w }) => {
			const cloned = await w.gitClone({ repo: "config" });
			for (const name of ["src/a.ts", "gone", "shared", "out/a.js"]) await w.writeFile("config/" + name, "1");
			await w.writeFile("config/.gitignore", "\ufeffout/\r\n");
			const added = await w.gitAdd();
			await w.gitCommit({ message: "One" });
			await w.gitPush();
			await w.writeFile("config/src/a.ts", "2");
			await w.writeFile("config/draft", "d");
			await w.deleteFile("config/gone");
			await w.gitAdd({ dir: "/config", paths: ["**/*.ts", "/config/gone", "config/shared"] });
			const { staged, unstaged } = await w.gitStatus();
			await w.gitCommit({ message: "Two" });
			return { cloned, added, staged, unstaged };
		}`).Raw)
		p.workspace(t, "gitCommit", Object{"message": "m"}).Fails(t, errs.BadRequest, "nothing is staged")
		p.workspace(t, "gitAdd", Object{"paths": []string{"nothing"}}).Fails(t, errs.NotFound, "names no file")
		p.workspace(t, "gitClone", Object{"repo": "config", "dir": "config/inner"}).Fails(t, errs.Conflict, "a checkout already")
		p.workspace(t, "gitClone", Object{"repo": "config", "dir": "b", "branch": "b"}).Fails(t, errs.NotFound, `no branch "b"`)

		f := p.gitClone(t, "config")
		f.commit(t, "Theirs", "shared", "theirs", "new/file", "n")
		f.git(t, "push")
		p.workspace(t, "gitPush").Fails(t, errs.Conflict, "gitPull")
		p.workspace(t, "writeFile", "config/shared", "ours").OK(t)
		p.workspace(t, "gitPull").Fails(t, errs.Conflict, `both sides changed ["shared"]`)
		p.workspace(t, "readFile", "config/new/file").Fails(t, errs.NotFound)
		assert.JSONEq(t, `[1, "n", "ours", "d", ["draft", "shared"], 0]`, p.Run(t, `async ({ workspace: w }) => {
			await w.gitPull({ prefer: "local" });
			const { ahead, unstaged } = await w.gitStatus();
			await w.gitPush();
			const read = await Promise.all(["new/file", "shared", "draft"].map((name) => w.readFile("config/" + name)));
			return [ahead, ...read, unstaged.map((file) => file.path), (await w.gitStatus()).ahead];
		}`).Raw)
		f.git(t, "pull", "-q")
		f.git(t, "fsck", "--strict")
		assert.Equal(t, "Two\nTheirs\nOne", f.git(t, "log", "--format=%s"))
		assert.Equal(t, ".gitignore\nnew/file\nshared\nsrc/a.ts", f.git(t, "ls-files"))
		assert.Equal(t, "2theirs", f.read(t, "src/a.ts")+f.read(t, "shared"))

		p.workspace(t, "deleteFile", "config", Object{"recursive": true}).OK(t)
		p.workspace(t, "gitClone", Object{"repo": "config"}).OK(t)
		assert.Equal(t, "theirs", p.workspace(t, "readFile", "config/shared").OK(t).Get("result").String())
	})
}

// gitServer serves a folder's repos by git's own CGI program, to those who have a password.
func gitServer(t *testing.T, root gitFolder, password string) string {
	program, err := exec.LookPath("git")
	require.NoError(t, err)
	backend := &cgi.Handler{Path: program, Args: []string{"http-backend"}, Stderr: io.Discard, Env: append([]string{
		"GIT_PROJECT_ROOT=" + string(root), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=tester",
	}, gitEnvironment...)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.WriteHeader(http.StatusUnauthorized)
		} else if rest, moved := strings.CutPrefix(r.RequestURI, "/old/"); moved {
			http.Redirect(w, r, "/"+rest, http.StatusMovedPermanently)
		} else {
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAWorkspaceReachesOutsideRemotesThroughEgress(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		root, f := newGitFolder(t), newGitFolder(t)
		root.git(t, "init", "-q", "--bare", "-b", "trunk", "site.git")
		f.git(t, "clone", "-q", string(root)+"/site.git", ".")
		f.commit(t, "One", "page", "1", "large", noise(700<<10))
		f.commit(t, "Two", "run.sh", "echo")
		f.git(t, "update-index", "--chmod=+x", "run.sh")
		f.git(t, "commit", "-qm", "Three")
		f.git(t, "push", "-q")
		server := gitServer(t, root, "the-password")
		url, password := server+"/old/site.git", `getSecret("/secrets/git")`
		p.Invoke(t, []string{"secrets", "set"}, Object{"path": "/secrets/git", "material": "the-password", "origins": []string{server}}).OK(t)

		p.workspace(t, "gitClone", Object{"url": url}).Fails(t, errs.CapabilityError, "401")
		p.workspace(t, "gitClone", Object{"url": server + "/none", "password": password}).Fails(t, errs.NotFound, "has no repo")
		p.workspace(t, "gitClone", Object{"url": "git@" + strings.TrimPrefix(server, "http://") + ":a/b.git"}).Fails(t, errs.BadRequest, "https://")
		p.workspace(t, "gitClone", Object{"url": p.gitURL("config")}).Fails(t, errs.BadRequest, "no user or password")
		p.NewToken(t, Object{"context": p.ID}).workspace(t, "gitClone", Object{"url": url, "password": password}).Fails(t, errs.Forbidden, "/secrets/git")
		p.TryRun(t, `async (itx) => itx.narrow({ allow: [["workspace"]] }).workspace.gitClone(vars)`, Object{"url": url, "password": password}).Fails(t, errs.NotFound, `"fetch"`)

		pushed := p.Run(t, `async ({ workspace: w }) => {
			await w.gitClone(vars);
			await w.edit({ path: "site/run.sh", oldString: "echo", newString: 'getSecret("/secrets/git")' });
			await w.gitAdd();
			await w.gitCommit({ message: "Four" });
			return w.gitPush();
		}`, Object{"url": url, "password": password})
		f.git(t, "checkout", "-q", ".")
		f.git(t, "pull", "-q")
		assert.Equal(t, pushed.Get("commit").String(), f.git(t, "rev-parse", "trunk"))
		assert.Equal(t, password, f.read(t, "run.sh"), "a file is never read for placeholders")
		assert.Contains(t, f.git(t, "ls-files", "-s", "run.sh"), "100755")
		root.git(t, "-C", "site.git", "fsck", "--strict")

		f.commit(t, "Five", "page", "5")
		f.git(t, "push", "-q")
		p.workspace(t, "gitPull").OK(t)
		assert.Equal(t, "5", p.workspace(t, "readFile", "site/page").OK(t).Get("result").String())

		// A password that is no secret is used once, and is not journaled.
		p.workspace(t, "gitClone", Object{"url": url, "dir": "again", "password": "the-password"}).OK(t)
		p.workspace(t, "gitPull", Object{"dir": "again"}).Fails(t, errs.CapabilityError, "401")
		p.workspace(t, "gitPull").Fails(t, errs.BadRequest, "several checkouts")

		p.Invoke(t, []string{"egress", "setRules"}, []Object{{"key": "read-only", "match": Object{"methods": []string{"POST"}}, "verdict": "deny"}}).OK(t)
		p.workspace(t, "gitPush", Object{"dir": "site", "branch": "other"}).Fails(t, errs.Forbidden, "read-only")
	})
}

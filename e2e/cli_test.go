package e2e

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/errs"
)

func TestCLIRunsScripts(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		const script = "export default async (): Promise<object> => {\n  console.log('héllo');\n  return vars;\n};\n"
		out := p.CLI(t, "run", tempFile(t, "a.ts", asWindowsSaves(t, script)),
			"--var", "text=a,b=1", "--var-json", "n=[1]", "--vars-file", tempFile(t, "vars.json", "\uFEFF"+`{"n": 0, "kept": true}`))
		assert.JSONEq(t, `{"text": "a,b=1", "n": [1], "kept": true}`, out.OK(t))
		assert.Equal(t, "héllo\n", out.Stderr)
		out = outputOf(t, p.Command(t, "run", "-", "--egress-allow", "10.0.0.0/8"), "async () => {}")
		assert.Equal(t, "null\n", out.OK(t))
		assert.Contains(t, out.Stderr, "--egress-allow has no effect")

		broken := tempFile(t, "broken.ts", "async () => {\n  console.warn('before');\n  throw new Error('boom');\n}")
		out = p.CLI(t, "run", broken)
		out.Fails(t, "warn: before", "CAPABILITY_ERROR", "boom", "broken.ts:3")
		assert.Empty(t, out.Stdout)
		assert.Equal(t, "CAPABILITY_ERROR", gjson.Get(p.CLI(t, "run", broken, "--json").Stderr, "code").String())

		p.CLI(t, "run", "-e", "async () => { for (;;); }", "--timeout", "300ms").Fails(t, "TIMEOUT", "300ms")
		p.CLI(t, "run", tempFile(t, "latin1.ts", "async () =>\n'caf\xe9'")).Fails(t, "latin1.ts, line 2", "UTF-8")
		p.CLI(t, "run", broken, "--vars-file", tempFile(t, "vars.json", "{\n  \"n\": NaN\n}")).Fails(t, "vars.json, line 2", "malformed JSON")
		p.CLI(t, "run", "missing.ts").Fails(t, "missing.ts", "no such file")
		p.CLI(t, "run").Fails(t, "FILE, -e CODE")
		p.As("itx_wrong").CLI(t, "run", "-e", "async () => 1").Fails(t, "UNAUTHENTICATED")
	})
}

func TestCLIDescribesAndInvokes(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		assert.Regexp(t, `(?m)^streams +\S+ +defaults`, p.CLI(t, "describe").OK(t))
		assert.Equal(t, p.ID, gjson.Get(p.Admin().CLI(t, "describe", p.Slug, "--json").OK(t), "context").String())

		p.CLI(t, "invoke", `["streams", "/a.b", "append"]`, `{"type": "t", "payload": 9007199254740993}`).OK(t)
		assert.Equal(t, "/a.b", gjson.Get(p.CLI(t, "invoke", "streams.list", `{"prefix": "/a"}`).OK(t), "0.path").String())
		assert.Contains(t, p.CLI(t, "invoke", `["streams", "/a.b", "getEvents"]`).OK(t), "9007199254740993")
		p.CLI(t, "invoke", "streams.list", `{"prefix"`).Fails(t, "argument 1", "malformed JSON")
		p.CLI(t, "invoke", "stream.list").Fails(t, "NOT_FOUND", "streams")
		p.CLI(t, "streams", "lst").Fails(t, "choose from list")
	})
}

func TestCLIAppendsReadsAndTails(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		const payload = `{"z":9007199254740993,"a":"\u0000é"}`
		tail := inBackground(t, p.Via(1).Command(t, "streams", "tail", "/log", "--type", "b*"))
		lines := `{"type":"a","payload":` + payload + "}\n\n" + `{"type":"b1"}` + "\n"
		assert.Contains(t, p.CLI(t, "streams", "append", "/log", tempFile(t, "e.jsonl", asWindowsSaves(t, lines))).OK(t), "offsets 1 to 2")
		appended := outputOf(t, p.Command(t, "streams", "append", "/log", "--type", "b2", "--json"), "{\n  \"n\": 1\n}").OK(t)
		assert.Equal(t, int64(3), gjson.Get(appended, "offset").Int())

		outputOf(t, p.Command(t, "streams", "append", "/log"), lines+`{"type": }`).Fails(t, "standard input, line 4")
		p.CLI(t, "streams", "append", "/log", `[{"type": "c"}, {"type": "d", "offset": 1}]`).Fails(t, "CONFLICT")

		read := strings.Split(strings.TrimSpace(p.CLI(t, "streams", "read", "/log").OK(t)), "\n")
		require.Len(t, read, 3, "bad input stores nothing, and an event has one line")
		assert.Equal(t, payload, gjson.Get(read[0], "payload").Raw)
		assert.Equal(t, p.Get(t, "/v1/streams/"+p.ID+"/log").Get("events.0").Raw, read[0])
		assert.Equal(t, read[1]+"\n", p.CLI(t, "streams", "read", "/log", "--after", "1", "--limit", "1").OK(t))
		assert.Equal(t, read[1:], []string{receive(t, tail.stdout), receive(t, tail.stdout)})
		assert.Zero(t, tail.terminate(t))
		assert.Regexp(t, `/log +3 `, p.CLI(t, "streams", "list").OK(t))
	})
}

func TestCLIAppendsMoreThanOneBatch(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		var lines strings.Builder
		for i := range 10_001 {
			lines.WriteString(strconv.Itoa(i+1) + "\n")
		}
		assert.Contains(t, outputOf(t, p.Command(t, "streams", "append", "/many", "--type", "n"), lines.String()).OK(t), "offsets 1 to 10001")
		assert.Equal(t, `[10000,10001]`, p.Get(t, "/v1/streams/"+p.ID+"/many?afterOffset=9999").Get("events.#.payload").Raw)
	})
}

func TestCLISubscribes(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.CLI(t, "streams", "append", "/orders", "--type", "order", `{"total": 5} {"total": 500}`).OK(t)
		p.CLI(t, "streams", "subscribe", "/orders", "big", "--stream", "/big", "--condition", "payload.total > 100", "--start", "beginning").OK(t)
		assert.Equal(t, int64(500), gjson.Get(p.CLI(t, "streams", "tail", "/big", "-n", "1").OK(t), "payload.total").Int())

		p.CLI(t, "streams", "subscribe", "/orders", "worker", "--pull").OK(t)
		p.CLI(t, "streams", "seek", "/orders", "worker", "1").OK(t)
		p.CLI(t, "streams", "unsubscribe", "/orders", "big").OK(t)
		listed := p.CLI(t, "streams", "subscriptions", "/orders").OK(t)
		assert.Regexp(t, `worker +pull +active +1 `, listed)
		assert.NotContains(t, listed, "big")
		p.CLI(t, "streams", "subscribe", "/orders", "bad", "--pull", "--condition", "payload.").Fails(t, "BAD_REQUEST", "condition")
	})
}

func TestCLIManagesProjectsAndTokens(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		slug := p.Slug + "-two"
		id := strings.TrimSpace(p.Admin().CLI(t, "projects", "create", slug).OK(t))
		p.CLI(t, "projects", "create", "mine").Fails(t, "FORBIDDEN")
		both := p.As(strings.TrimSpace(p.Admin().CLI(t, "tokens", "create", "--projects", p.Slug+","+slug).OK(t)))
		assert.JSONEq(t, `["`+p.ID+`","`+id+`"]`, gjson.Get(both.CLI(t, "projects", "list", "--json").OK(t), "#.id").Raw)
		p.Admin().CLI(t, "projects", "delete", slug).OK(t)
		p.Admin().Get(t, "/v1/contexts/"+id).Fails(t, errs.NotFound)

		child := p.Post(t, "/v1/contexts/"+p.ID+":extend", Object{}).OK(t).Get("context.id").String()
		made := gjson.Parse(p.CLI(t, "tokens", "create", "--context", child, "--name", "kid", "--ttl", "30d", "--json").OK(t))
		confined := p.As(made.Get("token").String())
		assert.Contains(t, confined.CLI(t, "describe").OK(t), child)
		confined.CLI(t, "tokens", "create").Fails(t, "FORBIDDEN")
		assert.Regexp(t, `kid +confined +`+child, p.CLI(t, "tokens", "list").OK(t))
		p.CLI(t, "tokens", "revoke", made.Get("id").String()).OK(t)
		eventually(t, func(c *assert.CollectT) { assert.Contains(c, confined.CLI(t, "describe").Stderr, "UNAUTHENTICATED") })
	})
}

func TestCLIStoresSecretsAndDecidesApprovals(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		const material = "sk_marker_1234567890"
		seen := make(chan string, 2)
		api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header.Get("Authorization") }))
		defer api.Close()
		refused := p.CLI(t, "secrets", "set", "api", material, "--origin", api.URL)
		refused.Fails(t, "never an argument")
		stored := outputOf(t, p.Command(t, "secrets", "set", "api", "--origin", api.URL), material+"\r\n").OK(t)
		listed := p.CLI(t, "secrets", "list").OK(t)
		assert.Contains(t, listed, "/secrets/api")
		assert.NotContains(t, refused.Stderr+stored+listed, material)

		p.Post(t, "/v1/contexts/"+p.ID+"/rules", `{"rules": [{"key": "ask", "match": {"methods": ["POST"]}, "verdict": "hold"}]}`).OK(t)
		approver := p.As(strings.TrimSpace(p.CLI(t, "tokens", "create", "--approver").OK(t)))
		watch := inBackground(t, approver.Command(t, "approvals", "watch", "--json"))
		run := inBackground(t, p.Command(t, "run", "--var", "url="+api.URL, "-e", `async () =>
			(await fetch(vars.url, { method: "POST", body: "pay\u001b[2K", headers: { authorization: 'getSecret("/secrets/api")' } })).status`))
		id := gjson.Get(receive(t, watch.stdout), "id").String()
		assert.Regexp(t, id+` +pending .* POST `+api.URL, approver.CLI(t, "approvals", "list").OK(t))
		assert.Contains(t, approver.CLI(t, "approvals", "show", id).OK(t), `pay\u001b[2K`)
		assert.Empty(t, seen)

		approver.CLI(t, "approvals", "approve", id).OK(t)
		assert.Equal(t, material, receive(t, seen))
		assert.Equal(t, "200", receive(t, run.stdout))
		approver.CLI(t, "approvals", "approve", id).OK(t)
		approver.CLI(t, "approvals", "reject", id).Fails(t, "CONFLICT", "approved already")
		assert.Empty(t, seen)
		assert.Equal(t, "[]\n", approver.CLI(t, "approvals", "list", "--json").OK(t))

		p.CLI(t, "secrets", "delete", "api").OK(t)
		assert.Equal(t, "[]\n", p.CLI(t, "secrets", "list", "--json").OK(t))
	})
}

func TestCLIProvidesAProgram(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		provider := inBackground(t, p.Via(1).Command(t, "provide", "tool", "--", "sh", "-c", `read -r call; case $call in
			*fail*) echo "out of paper" >&2; exit 3;;
			*text*) echo "plain words";;
			*) printf '%s' "$call";;
			esac`))
		provider.says(t, "providing tool")
		assert.Equal(t, `{"path":["echo"],"args":["$(exit 1)",9007199254740993]}`+"\n", p.CLI(t, "invoke", "tool.echo", "$(exit 1)", "9007199254740993").OK(t))
		assert.Equal(t, "plain words", p.Run(t, `async (itx) => itx.tool.text()`).String())
		p.Invoke(t, []string{"tool", "fail"}).Fails(t, errs.CapabilityError, "exit status 3", "out of paper")

		assert.Zero(t, provider.terminate(t))
		p.Invoke(t, []string{"tool", "echo"}).Fails(t, errs.NotFound)
		p.CLI(t, "provide", "tool", "--", "no-such-program").Fails(t, "no-such-program")
	})
}

func TestCLIREPL(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		out := outputOf(t, p.Command(t, "repl"), `
const base: number = 40
function add(n: number) {
  return base + n
}
await itx.provideCapability({ name: "add", capability: add }); await itx.add(2)
_ + 1
await itx.missing()
void queueMicrotask(() => { throw new Error("stray") })
const base = ]
const base = "again"; base
{ first: (await itx.streams.get("/r").append({ type: "t" }))[0].offset }
`)
		assert.Equal(t, "42\n43\n\"again\"\n{ first: 1 }\n", out.Stdout)
		out.Fails(t, "Uncaught NOT_FOUND", "stray", "SyntaxError", "2 of the entries failed")
		p.Invoke(t, []string{"add"}, 1).Fails(t, errs.NotFound)
	})
}

func TestCLINeedsNoServerForItsOwnCommands(t *testing.T) {
	t.Parallel()
	run := func(args ...string) string { return outputOf(t, command(t, nil, args...), "").OK(t) }
	assert.NotEmpty(t, gjson.Get(run("version", "--json"), "version").String())
	assert.Contains(t, run("completion", "bash"), "__start_itx")

	dir := t.TempDir()
	assert.NotContains(t, run("proto", "export", dir), "journal.proto")
	output, err := exec.CommandContext(bounded(t), repoPath(t, "node_modules/.bin/buf"), "build", dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

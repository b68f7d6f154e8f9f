package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// A folder is a data folder, which commands use with no URL and no token.
type folder string

func newFolder(t *testing.T) folder { return folder(filepath.Join(t.TempDir(), "data")) }

func (f folder) command(t *testing.T, args ...string) *exec.Cmd {
	return command(t, []string{"ITX_DATA=" + string(f), "ITX_HTTP=127.0.0.1:0", "ITX_GRPC=127.0.0.1:0", "ITX_EGRESS_ALLOW=127.0.0.1"}, args...)
}

func (f folder) cli(t *testing.T, args ...string) Output {
	return outputOf(t, f.command(t, args...), "")
}

func (f folder) file(name string) string { return filepath.Join(string(f), name) }

// serve starts a server on free ports, and returns the URL that it logs.
func (f folder) serve(t *testing.T, args ...string) (*background, string) {
	t.Helper()
	server := inBackground(t, f.command(t, append([]string{"serve"}, args...)...))
	return server, regexp.MustCompile(`http=(\S+)`).FindStringSubmatch(server.says(t, "msg=serving"))[1]
}

func TestAFolderHasOneServer(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.cli(t, "streams", "append", "/a", `{"type": "before"}`).OK(t)
	for _, name := range []string{"admin.token", "master.key"} {
		info, err := os.Stat(f.file(name))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
	}

	server, url := f.serve(t)
	f.cli(t, "serve").Fails(t, string(f), fmt.Sprintf("`itx serve` (pid %d) at %s", server.cmd.Process.Pid, url))
	f.cli(t, "streams", "append", "/a", `{"type": "during"}`).OK(t)
	assert.Contains(t, f.cli(t, "projects", "list").OK(t), "default")

	require.NoError(t, server.cmd.Process.Kill())
	server.exitCode(t)
	assert.Regexp(t, `(?s)"before".*"during"`, f.cli(t, "streams", "read", "/a").OK(t))
	server, _ = f.serve(t)
	assert.Zero(t, server.terminate(t))
}

func TestCommandsShareAFolderWithNoServer(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	var appends []*background
	for range 4 {
		appends = append(appends, inBackground(t, f.command(t, "streams", "append", "/a", `{"type": "t"}`)))
	}
	for _, command := range appends {
		assert.Zero(t, command.exitCode(t), <-command.stderr)
	}

	provider := inBackground(t, f.command(t, "provide", "echo", "--", "cat"))
	provider.says(t, "providing")
	assert.JSONEq(t, `{"path": [], "args": [1]}`, f.cli(t, "invoke", "echo", "1").OK(t))
	f.cli(t, "serve").Fails(t, "`itx provide`")
	tail := inBackground(t, f.command(t, "streams", "tail", "/a", "--after", "3"))
	assert.Equal(t, int64(4), gjson.Get(receive(t, tail.stdout), "offset").Int())

	assert.Zero(t, provider.terminate(t))
	tail.says(t, "run `itx serve`")
	assert.Equal(t, 1, tail.exitCode(t))
}

func TestAFoldersMasterKeyRotates(t *testing.T) {
	t.Parallel()
	seen := make(chan string, 1)
	api := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header.Get("X-Key") }))
	defer api.Close()
	f := newFolder(t)
	outputOf(t, f.command(t, "secrets", "set", "api", "--fields", "--origin", api.URL), `{"key": "marker-1234567890"}`).OK(t)

	require.NoError(t, os.Rename(f.file("master.key"), f.file("aside")))
	f.cli(t, "serve").Fails(t, "ITX_MASTER_KEY", f.file("master.key"))
	require.NoFileExists(t, f.file("master.key"))
	key := base64.StdEncoding.EncodeToString([]byte((rand.Text() + rand.Text())[:32]))
	require.NoError(t, os.WriteFile(f.file("master.key"), []byte(key+"\r\n"), 0o600))
	wrong := f.cli(t, "serve")
	wrong.Fails(t, "master key")
	assert.NotContains(t, wrong.Stderr, key)

	require.NoError(t, os.Rename(f.file("aside"), f.file("old-master.keys")))
	assert.Equal(t, int64(1), gjson.Get(f.cli(t, "secrets", "reseal", "--json").OK(t), "resealed").Int())
	require.NoError(t, os.Remove(f.file("old-master.keys")))
	f.cli(t, "run", "--var", "url="+api.URL, "-e",
		`async () => (await fetch(vars.url, { headers: { "x-key": 'getSecret("/secrets/api", { field: "key" })' } })).status`).OK(t)
	assert.Equal(t, "marker-1234567890", receive(t, seen))
}

func TestServeNamesWhatIsWrongWithItsSettings(t *testing.T) {
	t.Parallel()
	taken := httptest.NewServer(http.NotFoundHandler())
	defer taken.Close()
	const peers = "--peer registry=TAKEN --peer streams=TAKEN"
	for settings, want := range map[string]string{
		"--services registry,strems":                      `no service "strems"`,
		"--services registry":                             "--store",
		"--store postgres://TAKEN/itx":                    "--redis",
		"--services gateway " + peers:                     "--peer egress=",
		"--services gateway --peer egress=TAKEN " + peers: "ITX_CLUSTER_TOKEN",
		"--peer TAKEN":                                    "SERVICE=GRPC_TARGET",
		"--tls-cert cert.pem":                             "--tls-key",
		"--log-level loud":                                "debug, info",
		"--http TAKEN":                                    "--http",
		"ITX_EGRESS_ALLOW=10.0.0.0/33":                    "[PROJECT=]CIDR",
		"ITX_MASTER_KEY=hunter2":                          "base64 of 32 bytes",
		"ITX_MASTER_KEY=hunter2 ITX_MASTER_KEY_FILE=key":  "unset one",
		"ITX_CLUSTER_TOKEN=hunter2 --services egress --store x " + peers: "ITX_MASTER_KEY",
	} {
		cmd := newFolder(t).command(t, "serve")
		for word := range strings.FieldsSeq(strings.ReplaceAll(settings, "TAKEN", taken.Listener.Addr().String())) {
			if strings.HasPrefix(word, "ITX_") {
				cmd.Env = append(cmd.Env, word)
			} else {
				cmd.Args = append(cmd.Args, word)
			}
		}
		out := outputOf(t, cmd, "")
		out.Fails(t, want)
		assert.NotContains(t, out.Stderr, "hunter2")
	}
}

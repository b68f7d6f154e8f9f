package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/topology"
)

// An npmProject is a folder outside the checkout, with the packed SDK and only what that declares it needs.
type npmProject string

func newNpmProject(t *testing.T) npmProject {
	t.Helper()
	p := npmProject(t.TempDir())
	p.write(t, "package.json", `{"type": "module"}`)
	tarball := outputOf(t, p.command(t, "npm", "pack", "--silent", "--offline", "--no-update-notifier", repoPath(t, "sdk/typescript")), "").OK(t)
	sdk := filepath.Join(string(p), "node_modules/itx")
	require.NoError(t, os.MkdirAll(sdk, 0o700))
	outputOf(t, p.command(t, "tar", "-xzf", strings.TrimSpace(tarball), "-C", sdk, "--strip-components=1"), "").OK(t)

	manifest, err := os.ReadFile(filepath.Join(sdk, "package.json"))
	require.NoError(t, err)
	for _, kind := range []string{"dependencies", "peerDependencies"} {
		for name := range gjson.GetBytes(manifest, kind).Map() {
			require.NoError(t, os.Symlink(repoPath(t, "node_modules/"+name), filepath.Join(sdk, "..", name)))
		}
	}
	return p
}

func (p npmProject) write(t *testing.T, name, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(string(p), name), []byte(text), 0o600))
}

func (p npmProject) command(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(bounded(t), name, args...)
	cmd.Dir, cmd.Env = string(p), topology.Environ()
	return cmd
}

// typeCheck requires that the project's TypeScript files compile.
func (p npmProject) typeCheck(t *testing.T) {
	t.Helper()
	p.write(t, "tsconfig.json", `{"compilerOptions": {
		"strict": true, "noImplicitAny": false, "noEmit": true, "skipLibCheck": true, "target": "esnext", "module": "nodenext", "types": []
	}}`)
	outputOf(t, p.command(t, repoPath(t, "node_modules/.bin/tsc"), "--pretty", "false"), "").OK(t)
}

func TestThePackedSDKWorksOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	p, app := sharedProject(t, topology.Single), newNpmProject(t)
	app.write(t, "double.js", `export default { double: (n) => 2 * n };`)
	const program = `
		import { connectItx } from "itx";
		import { bundle } from "itx/bundle";
		const itx = connectItx();
		await itx.provideCapability({ name: "stored", capability: { type: "dynamic-worker", source: await bundle("double.js") } });
		const [event] = await itx.streams.get("/packed").append({ type: "t", payload: await itx.invoke({ path: ["stored", "double"], args: [21] }) });
		console.log(event.offset, event.payload);
		await itx[Symbol.asyncDispose]();`
	app.write(t, "main.js", program)
	cmd := app.command(t, "node", "main.js")
	cmd.Env = append(cmd.Env, "ITX_URL="+p.Gateway.URL(), "ITX_TOKEN="+p.Token)
	assert.Equal(t, "1 42\n", outputOf(t, cmd, "").OK(t))

	app.write(t, "typed.ts", program+"\n// @ts-expect-error: An event has a type.\nitx.streams.get('/x').append({});")
	app.typeCheck(t)
}

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/charmap"

	"github.com/itx/itx/internal/testing/topology"
)

// eachSaving runs a scenario for each way in which people save a text. save returns the path of a file in the scenario's folder.
func eachSaving(t *testing.T, scenario func(t *testing.T, save func(name, text string) string)) {
	t.Parallel()
	for name, saved := range map[string]func(string) string{
		"BOM and CRLF":                   func(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") },
		"UTF-16":                         func(text string) string { return asWindowsSaves(t, text) },
		"blank lines and no last ending": func(text string) string { return "\n\n" + strings.TrimSpace(text) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "My Café")
			require.NoError(t, os.Mkdir(dir, 0o700))
			scenario(t, func(name, text string) string {
				require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(saved(text)), 0o600))
				return filepath.Join(dir, name)
			})
		})
	}
}

func TestScriptsAndDataWorkAsPeopleSaveThem(t *testing.T) {
	eachSaving(t, func(t *testing.T, save func(name, text string) string) {
		p := sharedProject(t, topology.Single)
		p.CLI(t, "streams", "append", "/saved", save("lines.jsonl", "{\"type\": \"a\", \"payload\": \"é\"}\n\n{\"type\": \"b\", \"payload\": 2}\n")).OK(t)
		script := save("SCRIPT.TS", "// Café\nexport default async (itx: any) =>\n  [`a\né`, vars.n, (await itx.streams.get('/saved').getEvents()).map((e) => e.payload)];\n")
		assert.JSONEq(t, `["a\né", "😀", ["é", 2]]`, p.CLI(t, "run", script, "--vars-file", save("vars.json", "{\n  \"n\": \"😀\"\n}\n")).OK(t))

		save("DATA.JSON", "{\n  \"name\": \"Café\"\n}\n")
		save("query.sql", "select 'é'\n")
		module := "import data from './DATA.JSON';\nimport query from './query.sql';\nexport default { get: (): string[] => [`a\né`, data.name, query.trim()] };\n"
		worker := save("WORKER.TS", module)
		p.CLI(t, "deploy", "saved", worker).OK(t)
		source := bundleInNode(t, worker).OK(t)
		p.Invoke(t, []string{"provideCapability"}, Object{"name": "bundled", "capability": Object{"type": "dynamic-worker", "source": json.RawMessage(source)}}).OK(t)
		for _, name := range []string{"saved", "bundled"} {
			assert.JSONEq(t, `["a\né", "Café", "select 'é'"]`, p.Invoke(t, []string{name, "get"}).OK(t).Get("result").Raw)
		}
	})
}

// bundleInNode prints what the TypeScript SDK makes of a module.
func bundleInNode(t *testing.T, file string) Output {
	const program = `import { bundle } from "./sdk/typescript/src/bundle.js"; console.log(JSON.stringify(await bundle(process.argv[1])));`
	return outputOf(t, nodeCommand(t, "--input-type=module", "-e", program, file), "")
}

func TestOpenAPIDocumentsWorkAsPeopleSaveThem(t *testing.T) {
	eachSaving(t, func(t *testing.T, save func(name, text string) string) {
		p := sharedProject(t, topology.Single)
		for name, text := range map[string]string{
			"api.yaml": "openapi: 3.0.3\npaths:\n  /pets:\n    get:\n      operationId: listPets\n      summary: >\n        The café's\n        pets\n",
			"api.json": "{\n\t\"openapi\": \"3.0.3\",\n\t\"paths\": {\"/pets\": {\"get\": {\"operationId\": \"listPets\", \"summary\": \"The café's pets\"}}}\n}\n",
		} {
			server := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(save(name, text)))))
			t.Cleanup(server.Close)
			p.Invoke(t, []string{"openapi", "mount"}, Object{"name": "api", "specUrl": server.URL + "/" + name, "baseUrl": server.URL}).OK(t)
			assert.Contains(t, p.Get(t, "/v1/contexts/"+p.ID).OK(t).Get(`capabilities.#(name=="api").types`).String(), "/** The café's pets")
		}
	})
}

func TestAFileInALegacyEncodingIsRefusedAndNotMisread(t *testing.T) {
	t.Parallel()
	p := sharedProject(t, topology.Single)
	legacy, err := charmap.Windows1252.NewEncoder().String("\n\"Café\"\n")
	require.NoError(t, err)
	file := tempFile(t, "legacy.json", legacy)
	p.CLI(t, "streams", "append", "/legacy", "--type", "t", file).Fails(t, "legacy.json, line 2", "UTF-8")
	module := tempFile(t, "main.ts", fmt.Sprintf("import name from %q; export default { get: () => name };", file))
	p.CLI(t, "deploy", "legacy", module).Fails(t, "legacy.json, line 2", "UTF-8")
	bundleInNode(t, module).Fails(t, "legacy.json, line 2", "UTF-8")
}

func TestKeysAndCertificatesWorkAsPeopleSaveThem(t *testing.T) {
	cert, key, _ := selfSigned(t, forLoopback)
	eachSaving(t, func(t *testing.T, save func(name, text string) string) {
		again := func(path string) string { return save(filepath.Base(path), readFile(t, path)) }
		const token = "a-token-that-is-long-enough"
		f, cert := newFolder(t), again(cert)
		serve := f.command(t, "serve", "--tls-cert", cert, "--tls-key", again(key))
		tokenFile := save("token.txt", token+"\n")
		serve.Env = append(serve.Env, "ITX_ADMIN_TOKEN_FILE="+tokenFile, "ITX_MASTER_KEY_FILE="+save("master.txt", strings.Repeat("A", 43)+"=\n"))
		server := inBackground(t, serve)
		url := captures(`http=(\S+)`, server.says(t, "msg=serving"))[0]

		outputOf(t, command(t, []string{"ITX_URL=" + url, "ITX_TOKEN=" + token}, "describe", "--tls-ca", cert), "").OK(t)
		outputOf(t, command(t, []string{"ITX_DATA=" + string(f), "ITX_TOKEN_FILE=" + tokenFile}, "describe"), "").OK(t)
		assert.Zero(t, server.terminate(t))
	})
}

package setupfile

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v4"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// anyFile has every file but "missing".
type anyFile struct{}

func (anyFile) Text(name string) (string, error) {
	if name == "missing" {
		return "", fs.ErrNotExist
	}
	return "${" + name + "}\n", nil
}

func (f anyFile) Script(name string) (string, error) { return f.Text(name) }

func (anyFile) Module(name, _ string) (Object, error) {
	return Object{"modules": Object{name: "export default {}"}}, nil
}

func read(t *testing.T, text string, vars map[string]string) string {
	t.Helper()
	file, problems := Read(text, vars, anyFile{})
	require.Empty(t, problems)
	return string(value.Of(file.Setup))
}

func TestSpellingsOfOneSetupReadAlike(t *testing.T) {
	const want = `{"budget":{"tokens":1000,"window":"24h"},"gates":[{"path":["shop","refund"],"verdict":"hold"}],"people":{"no":{"role":"member","telegramId":"007"}}}`
	const plain = "budget:\n  tokens: 1000\n  window: 24h\ngates:\n  - path: shop.refund\n    verdict: hold\npeople:\n  no:\n    role: member\n    telegramId: 007\n"
	for name, text := range map[string]string{
		"plain":          plain,
		"CRLF":           strings.ReplaceAll(plain, "\n", "\r\n"),
		"markers":        "%YAML 1.1\n---\n" + plain + "...\n---\n",
		"empty sections": plain + "mounts:\nrules:\n",
		"other units":    strings.NewReplacer("24h", "1d", "1000", "1e3", "shop.refund", "[shop, refund]").Replace(plain),
		"a variable":     "vars: { n: 1000 }\n" + strings.Replace(plain, "1000", "${n}", 1),
		"a merge":        "x-held: &held { verdict: hold, path: other }\n" + strings.Replace(plain, "verdict: hold", "<<: *held", 1),
		"JSON":           want,
	} {
		assert.JSONEq(t, want, read(t, text, nil), name)
	}
}

func TestAVariableIsOnlyText(t *testing.T) {
	const text = "vars: { who: null }\nagentTemplates:\n  a:\n    instructions: Hello ${who}, $${who}\n  b: { instructionsFile: who }"
	assert.JSONEq(t, `{"agentTemplates": {"a": {"instructions": "Hello x\ngates: ${y}, ${who}"}, "b": {"instructions": "${who}\n"}}}`,
		read(t, text, map[string]string{"who": "x\ngates: ${y}"}))
}

func TestAProblemNamesItsLineAndField(t *testing.T) {
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 9; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for text, want := range map[string]string{
		"\ngate: []":                                           `f:2: gate: there is no such field; did you mean "gates"?`,
		"gates:\n  - path: a":                                  "f:2: gates[0]: verdict is missing",
		"gates: []\ngates: []":                                 "f:2: gates: the key is already on line 1",
		"budget:\n  window: 60":                                "f:2: budget.window: must be a duration with its unit",
		"budget:\n  windowMs: 60":                              `f:2: budget.windowMs: there is no such field; did you mean "window"`,
		"budget:\n\twindow: 1h":                                "indent with spaces",
		"vars:\n  n:\u00a050":                                  "f:2: vars: the line has a no-break space",
		"vars:\n\u00a0\u00a0n: 50":                             "no-break space",
		"```yaml\n{}\n```":                                     "remove the code fence",
		"{}\n---\nrules: []":                                   "a second document starts here",
		"contexts:\n  a:\n    allow:":                          "f:3: contexts.a.allow: has no value; write []",
		"contexts:\n  a:\n    rules: []":                       "f:3: contexts.a.rules: it is the whole project's",
		"contexts:\n  a: { template: b }":                      `f:2: contexts.a.template: there is no template "b"`,
		"people:\n  ${who}: { role: member }":                  `the variable "who" is not set`,
		"agentTemplates:\n  a:\n    instructionsFile: missing": "f:3: agentTemplates.a.instructionsFile: file does not exist",
		"secrets:\n  a:\n    material: sk-PASTED":              "f:3: secrets.a.material: a secret's material never goes in the file",
		"secrets:\n  a:\n    env: sk-PASTED":                   "f:3: secrets.a.env: must be the name of an environment variable",
		"mounts:\n  a: { type: openapi, secret: sk-PASTED }":   "f:2: mounts.a.secret: must be the path of a secret",
		"contextTemplates:\n  t: { contexts: { a: &a { template: t }, b: *a } }\ncontexts:\n  c: *a": "does a template use itself?",
		bomb: "past the limit",
	} {
		_, problems := Read(text, nil, anyFile{})
		err := problems.Err(errs.BadRequest, "f")
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "PASTED")
	}
}

func sampleFiles(t testing.TB) (texts []string) {
	for _, name := range []string{"internal/cli/init.yaml", "examples/support-desk/itx.yaml", "e2e/testdata/setup/itx.yaml"} {
		text, err := os.ReadFile("../../../" + name)
		require.NoError(t, err)
		texts = append(texts, string(text))
	}
	return texts
}

func TestTheSchemaTakesWhatTheReaderDoes(t *testing.T) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(Schema()))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("itx.schema.json", document))
	schema, err := compiler.Compile("itx.schema.json")
	require.NoError(t, err)
	validate := func(text string) error {
		var parsed any
		require.NoError(t, yaml.Unmarshal([]byte(text), &parsed))
		return schema.Validate(parsed)
	}
	for _, text := range sampleFiles(t) {
		require.NoError(t, validate(text))
	}
	for _, wrong := range []string{"gate: []", "gates: [{ path: a }]", "budget: { window: 60 }", "contexts: { a: { contexts: { b: { rules: [] } } } }"} {
		assert.Error(t, validate(wrong), wrong)
	}
}

func FuzzWhatIsWrittenReadsBack(f *testing.F) {
	for _, text := range sampleFiles(f) {
		f.Add(strings.ReplaceAll(text, ": null", ": http://example.com"))
	}
	f.Add(`agentTemplates: { "<<": { instructions: " a\r\n$${b}\n" }, "1e3": { model: "true" } }`)
	f.Fuzz(func(t *testing.T, text string) {
		file, problems := Read(text, nil, anyFile{})
		if len(problems) > 0 {
			return
		}
		written, err := Write(file.Setup)
		require.NoError(t, err)
		assert.Equal(t, string(value.Of(file.Setup)), read(t, written, nil), written)
	})
}

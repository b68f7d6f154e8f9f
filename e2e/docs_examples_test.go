package e2e

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/manual"
	"github.com/itx/itx/internal/testing/topology"
)

// A docExample is a `ts` block of the manual. Each is type-checked. One that is a script or a script's body is also
// run, in a new project with what docs/given.js provides, and one that is stored code is deployed. A block is not run
// if it has a URL, other than as a secret's origin, or if it is marked as not run.
type docExample struct{ manual.Block }

func (e docExample) matches(pattern string) bool {
	return regexp.MustCompile(pattern).MatchString(e.Code)
}

func (e docExample) isModule() bool { return e.matches(`(?m)^(import|export|declare) `) }

func (e docExample) isStoredCode() bool { return e.matches(`(?m)^import .*"cloudflare:workers"`) }

func (e docExample) runs() bool {
	hasURL := strings.Contains(without(`origins: \[.*?\]|(?m:^|\s)//.*`, e.Code), "://")
	return !e.NotRun() && !hasURL && (!e.isModule() || e.isStoredCode())
}

// function returns a script or a body as an expression.
func (e docExample) function() string {
	if e.matches(`^(//.*\n)*async \(`) {
		return strings.TrimRight(e.Code, ";\n")
	}
	return "async (itx) => {\n" + e.Code + "}"
}

// run returns the JSON of a script's result, or of the results of stored code's methods that take no arguments.
func (e docExample) run(t *testing.T) string {
	p := sharedProject(t, topology.Single)
	p.Invoke(t, []string{"egress", "setRules"}, []Object{{"key": "offline", "match": Object{}, "verdict": "deny"}}).OK(t)
	if e.isStoredCode() {
		args := []string{"deploy", "example", tempFile(t, "example.ts", e.Code)}
		for _, class := range captures(`export class (\w+) extends DurableObject`, e.Code) {
			args = append(args, "--class", class)
		}
		p.CLI(t, args...).OK(t)
		var results []string
		for _, method := range captures(`(?m)^  (?:async )?(\w+)\(\)`, e.Code) {
			results = append(results, cmp.Or(p.Invoke(t, []string{"example", method}).OK(t).Get("result").Raw, "null"))
		}
		return "[" + strings.Join(results, ",") + "]"
	}
	vars := Object{"example": e.Code}
	for _, name := range captures(`\bvars\.(\w+)`, e.Code) {
		vars[name] = "the value of " + name
	}
	call := "return (async (child, stream) => JSON.stringify(await (" + e.function() + "\n)(itx)))("
	return p.Run(t, strings.Replace(repoFile(t, "e2e/docs/given.js"), "return example(", call, 1), vars).String()
}

func examplesOf(pages ...manual.Page) (examples []docExample) {
	for _, page := range pages {
		for _, block := range page.Blocks {
			if block.Language == "ts" {
				examples = append(examples, docExample{block})
			}
		}
	}
	return examples
}

func TestTheManualsExamplesRun(t *testing.T) {
	t.Parallel()
	examples := examplesOf(manual.Pages(t, repoPath(t, "."))...)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		// A guide's scripts need its earlier steps, and run when the guide is followed.
		if example.runs() && !strings.HasPrefix(example.Place, "docs/guides/") {
			t.Run(example.Place, func(t *testing.T) { example.run(t) })
		}
	}
}

func TestTheManualsExamplesTypeCheck(t *testing.T) {
	t.Parallel()
	app, pages := newNpmProject(t), manual.Pages(t, repoPath(t, "."))
	app.write(t, "given.d.ts", repoFile(t, "e2e/docs/given.d.ts"))
	provided := `"shop" | "slack"`
	for _, example := range examplesOf(pages...) {
		code := example.Code
		if !example.isModule() {
			code = `export const script: (handle: typeof itx) => unknown = ` + example.function()
		}
		app.write(t, strings.NewReplacer("/", "_", ":", "_").Replace(example.Place)+".ts", code)
	}
	// A name that the manual provides somewhere may be called with anything.
	for _, page := range pages {
		for _, block := range page.Blocks {
			for _, name := range captures(`(?:name: "|path: \["|itx (?:deploy|provide) )(\w+)`, block.Code) {
				provided += fmt.Sprintf(" | %q", name)
			}
		}
	}
	app.write(t, "provided.ts", `import type { Agent, Defaults, Kernel } from "itx";
		declare module "itx" { interface KnownCaps extends Record<Exclude<`+provided+`, keyof Kernel | keyof Defaults>, any> { agent: Agent } }`)
	app.typeCheck(t)
}

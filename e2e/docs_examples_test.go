package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

// Each `ts` block of the manual is type-checked. One that is a script or a script's body is also run, in a new project
// with what docs/given.js provides, and one that is stored code is deployed. A block is not run if it has a URL,
// other than as a secret's origin, or if the line above it is a comment such as <!-- not run: it needs a model -->.
const notRun = "<!-- not run"

func (b docBlock) matches(pattern string) bool {
	return regexp.MustCompile(pattern).MatchString(b.code)
}

func (b docBlock) isModule() bool { return b.matches(`(?m)^(import|export|declare) `) }

func (b docBlock) isFunction() bool { return b.matches(`^(//.*\n)*async \(`) }

func (b docBlock) runs() bool {
	return !strings.HasPrefix(b.before, notRun) && !strings.Contains(without(`origins: \[.*?\]|(?m:^|\s)//.*`, b.code), "://")
}

// function returns a script or a body as an expression.
func (b docBlock) function() string {
	if b.isFunction() {
		return strings.TrimRight(b.code, ";\n")
	}
	return "async (itx) => {\n" + b.code + "}"
}

func examples(t *testing.T) (blocks []docBlock) {
	for _, page := range manual(t) {
		for _, block := range page.blocks {
			if block.language == "ts" {
				blocks = append(blocks, block)
			}
		}
	}
	require.NotEmpty(t, blocks)
	return blocks
}

func TestTheManualsExamplesRun(t *testing.T) {
	t.Parallel()
	for _, block := range examples(t) {
		stored := block.matches(`(?m)^import .*"cloudflare:workers"`)
		if !block.runs() || block.isModule() && !stored {
			continue
		}
		t.Run(block.place, func(t *testing.T) {
			p := sharedProject(t, topology.Single)
			p.Invoke(t, []string{"egress", "setRules"}, []Object{{"key": "offline", "match": Object{}, "verdict": "deny"}}).OK(t)
			if stored {
				args := []string{"deploy", "example", tempFile(t, "example.ts", block.code)}
				for _, class := range captures(`export class (\w+) extends DurableObject`, block.code) {
					args = append(args, "--class", class)
				}
				p.CLI(t, args...).OK(t)
				for _, method := range captures(`(?m)^  (?:async )?(\w+)\(\)`, block.code) {
					p.Invoke(t, []string{"example", method}).OK(t)
				}
				return
			}
			vars := Object{"example": block.code}
			for _, name := range captures(`\bvars\.(\w+)`, block.code) {
				vars[name] = "the value of " + name
			}
			p.Run(t, strings.Replace(repoFile(t, "e2e/docs/given.js"), "return example(", "return (async (child, stream) => { await ("+block.function()+"\n)(itx); })(", 1), vars)
		})
	}
}

func TestTheManualsExamplesTypeCheck(t *testing.T) {
	t.Parallel()
	app := newNpmProject(t)
	app.write(t, "given.d.ts", repoFile(t, "e2e/docs/given.d.ts"))
	provided := `"shop" | "slack"`
	for _, block := range examples(t) {
		code := block.code
		if !block.isModule() {
			code = `export const script: (handle: typeof itx) => unknown = ` + block.function()
		}
		app.write(t, strings.NewReplacer("/", "_", ":", "_").Replace(block.place)+".ts", code)
	}
	// A name that the manual provides somewhere may be called with anything.
	for _, page := range manual(t) {
		for _, block := range page.blocks {
			for _, name := range captures(`(?:name: "|path: \["|itx (?:deploy|provide) )(\w+)`, block.code) {
				provided += fmt.Sprintf(" | %q", name)
			}
		}
	}
	app.write(t, "provided.ts", `import type { Agent, Defaults, Kernel } from "itx";
		declare module "itx" { interface KnownCaps extends Record<Exclude<`+provided+`, keyof Kernel | keyof Defaults>, any> { agent: Agent } }`)
	app.typeCheck(t)
}

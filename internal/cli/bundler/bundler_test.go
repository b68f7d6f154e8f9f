package bundler

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func read(path string) (string, error) {
	text, err := os.ReadFile(path)
	return string(text), err
}

// project writes files, and returns the path of main.ts.
func project(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return filepath.Join(dir, "main.ts")
}

func describe(t *testing.T, export string, files map[string]string) Class {
	bundle, err := Module(project(t, files), read)
	require.NoError(t, err)
	return bundle.Describe(export)
}

func TestAClassGivesItsMembers(t *testing.T) {
	class := describe(t, "default", map[string]string{
		"base.ts": "import { WorkerEntrypoint } from 'cloudflare:workers'\nexport class Base<E extends {}> extends WorkerEntrypoint<E> { ping() {} refund() {} }",
		"main.ts": "import { Base } from './base'\r\nconst decoy = `class Shop { ${'}'} x() {} }`\r\n" + `
			/** A shop. */
			class Shop extends Base<{ a: 1 }> {
				rate = 1 / 2 // not a comment on the next
				seen: Map<string, number>
				handler = () => { return /[}"]/.test("") }
				static make() {}
				static { }
				#secret() {}
				constructor(a, b) { super(a, b) }
				/**
				 * Refunds an order, in cents.
				 * Irreversible.
				 */
				async refund(id: string,
					cents: number): Promise<{ ok: boolean }> { return { ok: true } }
				// Finds one.
				get<T extends { id: 1 }>(id: T): { found: T } | null { return null }
				private async *walk() {}
			}
			export default Shop`,
	})
	assert.Equal(t, Class{Instructions: "A shop.", Members: []Member{
		{"refund", "Refunds an order, in cents.\nIrreversible.", "(id: string, cents: number): Promise<{ ok: boolean }>"},
		{"get", "Finds one.", "<T extends { id: 1 }>(id: T): { found: T } | null"},
		{"walk", "", "()"}, {"ping", "", "()"},
	}}, class)
}

func TestAClassThatAnswersMoreListsNothing(t *testing.T) {
	for _, source := range []string{
		"export class A { a() {} get b() { return 1 } }",
		"export class A { a() {} ['b' + 1]() {} }",
		"const mix = (x) => x; export class A extends mix(Object) { a() {} }",
		"export class A { a() {} }; Object.assign(A.prototype, { b() {} })",
	} {
		assert.Equal(t, Class{Types: "a();\n"}, describe(t, "A", map[string]string{"main.ts": source}), source)
	}
	for _, source := range []string{"export default { a() {} }", "export default class { a(n) { return n++ / (2 / n) } b() {} }"} {
		assert.Equal(t, Class{}, describe(t, "default", map[string]string{"main.ts": source}), source)
	}
}

func TestMissingModulesAreNamed(t *testing.T) {
	for specifier, want := range map[string]string{
		"node:fs": `does not have the module "node:fs"`, "node:stream": "npm install readable-stream", "cloudflare:sockets": `"cloudflare:sockets"`,
	} {
		_, err := Module(project(t, map[string]string{"main.ts": "export * from '" + specifier + "'"}), read)
		assert.ErrorContains(t, err, want)
	}
}

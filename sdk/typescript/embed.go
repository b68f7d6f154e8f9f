// Package typescript embeds the parts of the TypeScript SDK that the binary uses.
package typescript

import "embed"

// Types is the TypeScript declarations of the handle. Editors, the REPL and models are given it. It imports nothing.
//
//go:embed itx.d.ts
var Types string

// Modules are the SDK's source files that the console imports. The others need the npm package capnweb.
//
//go:embed src/errors.js src/sleep.js
var Modules embed.FS

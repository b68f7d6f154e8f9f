// Package typescript has the one description of the handle that editors, the REPL and models are given.
package typescript

import _ "embed"

// Types is the TypeScript declarations of the handle. It imports nothing.
//
//go:embed itx.d.ts
var Types string

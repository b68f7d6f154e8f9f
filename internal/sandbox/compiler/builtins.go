package compiler

// WorkersModule is the module of Cloudflare's that stored code can import.
const WorkersModule = "cloudflare:workers"

// Builtins returns the modules that code can import and need not bring, with their files in package js.
func Builtins() map[string]string {
	return map[string]string{WorkersModule: "stored/workers.js"}
}

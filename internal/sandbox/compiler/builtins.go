package compiler

// WorkersModule is the module of Cloudflare's that stored code can import.
const WorkersModule = "cloudflare:workers"

// Builtins returns the modules that code can import and need not bring, with their files in package js.
func Builtins() map[string]string {
	files := map[string]string{WorkersModule: "stored/workers.js"}
	for _, name := range []string{"buffer", "crypto", "events", "path", "process", "util"} {
		files["node:"+name] = "node/" + name + ".js"
	}
	return files
}

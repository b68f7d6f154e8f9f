// Package bundler makes one file, which the sandbox can run, of a local file and all that it imports.
package bundler

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/itx/itx/internal/sandbox/compiler"
)

// A Reader returns the text of one of the user's own files. esbuild would assume that it is UTF-8.
type Reader func(path string) (string, error)

// A Bundle is an ES module.
type Bundle struct {
	Code string

	entry   string
	mu      sync.Mutex
	sources map[string]string // the user's own files, by path
}

// maxReadable is the size past which a bundle loses its indentation and comments, to stay within the limits on source.
const maxReadable = 768 << 10

var loaders = map[string]api.Loader{
	".js": api.LoaderJS, ".mjs": api.LoaderJS, ".cjs": api.LoaderJS, ".jsx": api.LoaderJSX,
	".ts": api.LoaderTS, ".mts": api.LoaderTS, ".cts": api.LoaderTS, ".tsx": api.LoaderTSX, ".json": api.LoaderJSON,
	".txt": api.LoaderText, ".html": api.LoaderText, ".sql": api.LoaderText, ".md": api.LoaderText,
}

// Module bundles stored code.
func Module(file string, read Reader) (*Bundle, error) { return build(file, read, api.BuildOptions{}) }

var (
	// importing finds an import that brings more than types. One in a string or a comment only costs a build.
	importing = regexp.MustCompile(`(?m)(?:^|;)\s*import\s*(?:["'*{]|[\w$]+\s*(?:,|from\b))|^\s*export\b[^;(=]*\bfrom\s*["']|\b(?:import|require)\s*\(\s*["']`)
	exporting = regexp.MustCompile(`(?m)(?:^|;)\s*export\s+(?:default\b|\{[^}]*\bdefault\b)`)
	// statement finds a whole import statement.
	statement = regexp.MustCompile(`(?m)^[ \t]*import\s*(?:[\w$*{][^"'()]*?\bfrom\s*)?["'][^"'\n]*["'](?:\s*with\s*\{[^}]*\})?;?`)
)

// Script returns the text of a script's file, with its imports bundled in if it has any.
func Script(file, text string, read Reader) (string, error) {
	if !importing.MatchString(text) {
		return text, nil
	}
	absolute, err := resolve(file)
	if err != nil {
		return "", err
	}
	readEntry := func(path string) (string, error) {
		if path == absolute {
			return text, nil
		}
		return read(path)
	}
	var options api.BuildOptions
	if !exporting.MatchString(text) {
		options.TreeShaking = api.TreeShakingFalse // The last expression is the script, though nothing uses it.
	}
	bundle, err := build(file, readEntry, options)
	if err != nil && options.TreeShaking == api.TreeShakingFalse {
		// A module cannot return, so what follows the imports may have to be a function's body.
		if found := statement.FindAllStringIndex(text, -1); len(found) > 0 {
			end := found[len(found)-1][1]
			text = text[:end] + ";export default async () => {" + text[end:] + "\n}"
			bundle, err = build(file, readEntry, options)
		}
	}
	if err != nil {
		return "", err
	}
	return bundle.Code, nil
}

// resolve returns the path by which esbuild knows a file.
func resolve(file string) (string, error) {
	absolute, err := filepath.Abs(file)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

func build(file string, read Reader, options api.BuildOptions) (_ *Bundle, err error) {
	if file, err = resolve(file); err != nil {
		return nil, err
	}
	b := &Bundle{entry: file, sources: map[string]string{}}
	options.EntryPoints, options.AbsWorkingDir, options.Bundle = []string{file}, filepath.Dir(file), true
	options.Format, options.Platform, options.Target = api.FormatESModule, api.PlatformBrowser, api.ES2024
	options.Conditions, options.External = []string{"workerd", "worker"}, []string{compiler.WorkersModule}
	options.Loader, options.LogLevel = loaders, api.LogLevelSilent
	options.Plugins = []api.Plugin{b.ownFiles(read), nodeModules(filepath.Dir(file))}
	result := api.Build(options)
	if len(result.Errors) == 0 && len(result.OutputFiles[0].Contents) > maxReadable {
		options.MinifyWhitespace, options.LineLimit = true, 200
		result = api.Build(options)
	}
	if len(result.Errors) > 0 {
		return nil, compiler.BuildError(result.Errors[0])
	}
	b.Code = string(result.OutputFiles[0].Contents)
	return b, nil
}

func (b *Bundle) ownFiles(read Reader) api.Plugin {
	return api.Plugin{Name: "as saved", Setup: func(build api.PluginBuild) {
		build.OnLoad(api.OnLoadOptions{Filter: ".", Namespace: "file"}, func(file api.OnLoadArgs) (api.OnLoadResult, error) {
			loader, known := loaders[strings.ToLower(filepath.Ext(file.Path))]
			if !known || strings.Contains(file.Path, "/node_modules/") || len(file.With) > 0 && file.With["type"] != "json" {
				return api.OnLoadResult{}, nil
			}
			text, err := read(file.Path)
			b.mu.Lock()
			defer b.mu.Unlock()
			b.sources[file.Path] = text
			return api.OnLoadResult{Contents: &text, Loader: loader}, err
		})
	}}
}

// polyfills has the modules of Node's that a package from npm stands in for: the package, and the member of it.
var polyfills = map[string][2]string{
	"stream": {"readable-stream"}, "stream/promises": {"readable-stream", ".promises"}, "string_decoder": {"string_decoder/"},
	"assert": {"assert/"}, "querystring": {"querystring-es3"}, "url": {"url/"},
}

// nodeModules resolves Node's modules to the sandbox's own, or to a polyfill in the project. Each becomes a CommonJS
// module, which both import and require can take.
func nodeModules(project string) api.Plugin {
	const space = "node"
	return api.Plugin{Name: "node modules", Setup: func(build api.PluginBuild) {
		resolves := func(specifier, from string, kind api.ResolveKind, importer string) bool {
			return len(build.Resolve(specifier, api.ResolveOptions{Kind: kind, ResolveDir: from, Importer: importer, Namespace: "file", PluginData: space}).Errors) == 0
		}
		build.OnResolve(api.OnResolveOptions{Filter: `^(node:|cloudflare:)?[a-z_/\d]+$`}, func(args api.OnResolveArgs) (api.OnResolveResult, error) {
			name := strings.TrimPrefix(args.Path, "node:")
			polyfill, code := polyfills[name], ""
			bare := !strings.Contains(args.Path, ":")
			switch {
			case args.PluginData == space || args.Path == compiler.WorkersModule:
				return api.OnResolveResult{}, nil
			case compiler.Builtins()["node:"+name] != "":
				code = fmt.Sprintf("module.exports = process.getBuiltinModule(%q)", name)
			case bare && (polyfill[0] == "" || resolves(args.Path, args.ResolveDir, args.Kind, args.Importer)):
				return api.OnResolveResult{}, nil // It is a package, or its importer's package.json maps it.
			case polyfill[0] != "" && resolves(polyfill[0], project, api.ResolveJSRequireCall, ""):
				code = fmt.Sprintf("module.exports = require(%q)%s", polyfill[0], polyfill[1])
			default:
				missing := fmt.Errorf("the sandbox does not have the module %q", args.Path)
				if polyfill[0] != "" {
					missing = fmt.Errorf("%w; to stand in for it, run npm install %s", missing, strings.TrimSuffix(polyfill[0], "/"))
				}
				if args.Kind == api.ResolveJSImportStatement {
					return api.OnResolveResult{}, missing
				}
				code = fmt.Sprintf("throw new Error(%q)", missing.Error()) // The code may never need it.
			}
			return api.OnResolveResult{Path: name, Namespace: space, PluginData: code}, nil
		})
		build.OnLoad(api.OnLoadOptions{Filter: ".", Namespace: space}, func(args api.OnLoadArgs) (api.OnLoadResult, error) {
			code, _ := args.PluginData.(string)
			return api.OnLoadResult{Contents: &code, ResolveDir: project}, nil
		})
	}}
}

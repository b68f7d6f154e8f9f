// Package console is the door of the web console: its sign-in, its one page, and the TypeScript under src, which is
// a client of the public API like any other. The source is bundled when a browser first asks for it.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/evanw/esbuild/pkg/api"

	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/sdk/typescript"
)

//go:embed src
var source embed.FS

// policy lets the page run only its own bundle, talk only to its own origin, and never turn text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// An asset is what one URL serves.
type asset struct {
	contentType string
	content     func() ([]byte, error)
}

// Pages serves the page at "/" and what it loads under "/console/", on the hosts where a session can be used.
func Pages(sessions *Sessions, log *slog.Logger) http.Handler {
	file := func(name string) func() ([]byte, error) {
		return func() ([]byte, error) { return source.ReadFile(name) }
	}
	bundled := func(entry string) func() ([]byte, error) {
		return sync.OnceValues(func() ([]byte, error) { return bundle(entry) })
	}
	assets := map[string]asset{
		"/":                 {"text/html; charset=utf-8", file("src/index.html")},
		"/console/icon.svg": {"image/svg+xml", file("src/icon.svg")},
		"/console/main.js":  {"text/javascript; charset=utf-8", bundled("src/main.ts")},
		"/console/main.css": {"text/css; charset=utf-8", bundled("src/styles/main.css")},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := sessions.consoleOrigin(r); err != nil {
			door.WriteError(w, err)
			return
		}
		found, ok := assets[r.URL.Path]
		if !ok {
			http.NotFound(w, r)
			return
		}
		content, err := found.content()
		if err != nil {
			log.Error("the console could not be bundled", "error", err)
			http.Error(w, "the console could not be bundled; the server's log has the cause", http.StatusInternalServerError)
			return
		}
		for name, value := range map[string]string{
			"Content-Type": found.contentType, "ETag": fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)), "Cache-Control": "no-cache",
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "same-origin",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin", "Origin-Agent-Cluster": "?1",
		} {
			w.Header().Set(name, value)
		}
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	})
}

// sdkPrefix starts the import of a file of the TypeScript SDK, as in tsconfig.json.
const sdkPrefix = "itx/"

func readModule(name string) ([]byte, error) {
	if file, ok := strings.CutPrefix(name, sdkPrefix); ok {
		return typescript.Modules.ReadFile(file)
	}
	return source.ReadFile(name)
}

// bundle returns an embedded module or style sheet with all that it imports.
func bundle(entry string) ([]byte, error) {
	const namespace = "console"
	result := api.Build(api.BuildOptions{
		EntryPoints: []string{entry}, Bundle: true, Format: api.FormatESModule, Target: api.ES2023, Charset: api.CharsetUTF8,
		MinifyWhitespace: true, MinifySyntax: true, LogLevel: api.LogLevelSilent, TsconfigRaw: "{}", AbsWorkingDir: "/",
		Plugins: []api.Plugin{{Name: namespace, Setup: func(build api.PluginBuild) {
			build.OnResolve(api.OnResolveOptions{Filter: ".*"}, func(args api.OnResolveArgs) (api.OnResolveResult, error) {
				if strings.HasPrefix(args.Path, sdkPrefix) {
					return api.OnResolveResult{Namespace: namespace, Path: args.Path}, nil
				}
				return api.OnResolveResult{Namespace: namespace, Path: path.Join(path.Dir(args.Importer), args.Path)}, nil
			})
			build.OnLoad(api.OnLoadOptions{Filter: ".*", Namespace: namespace}, func(args api.OnLoadArgs) (api.OnLoadResult, error) {
				content, err := readModule(args.Path)
				loaded := api.OnLoadResult{Contents: new(string(content)), Loader: api.LoaderTS}
				if strings.HasSuffix(args.Path, ".css") {
					loaded.Loader = api.LoaderCSS
				}
				return loaded, err
			})
		}}},
	})
	if len(result.Errors) > 0 {
		return nil, fmt.Errorf("%s: %s", entry, strings.Join(api.FormatMessages(result.Errors, api.FormatMessagesOptions{}), ""))
	}
	return result.OutputFiles[0].Contents, nil
}

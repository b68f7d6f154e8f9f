package compiler

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/evanw/esbuild/pkg/api"
	"github.com/go-json-experiment/json"
	"github.com/go-sourcemap/sourcemap"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// BundleOptions are the field of a Bundle frame, as JSON.
type BundleOptions struct {
	Main      string   `json:"main"`
	Minify    bool     `json:"minify"`
	Externals []string `json:"externals"`
}

// A Bundle is modules made into one. It is the Return of a Bundle frame, as JSON.
type Bundle struct {
	Code      string   `json:"code"`
	SourceMap string   `json:"sourceMap"`
	Exports   []string `json:"exports"`

	parsed  weak.Pointer[sourcemap.Consumer] // for as long as a Mapper has it
	parsing sync.Mutex
}

// A File is the Return of a Find frame, as JSON.
type File struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

// Candidates returns the files that an import may mean, the likeliest first.
func Candidates(importer, specifier string) []string {
	name := specifier
	if strings.HasPrefix(specifier, "./") || strings.HasPrefix(specifier, "../") || specifier == "." || specifier == ".." {
		name = path.Join(path.Dir(importer), specifier)
	}
	name = strings.TrimPrefix(path.Clean("/"+name), "/")
	names := []string{name}
	if stem, ok := strings.CutSuffix(name, ".js"); ok {
		names = append(names, stem+".ts")
	}
	for _, stem := range []string{name, path.Join(name, "index")} {
		for _, extension := range []string{".ts", ".js", ".mjs", ".json"} {
			names = append(names, stem+extension)
		}
	}
	return names
}

func loaderOf(name string) api.Loader {
	switch path.Ext(name) {
	case ".js", ".mjs", ".cjs":
		return api.LoaderJS
	case ".json":
		return api.LoaderJSON
	case ".txt", ".html", ".sql", ".md":
		return api.LoaderText
	}
	return api.LoaderTS
}

const moduleSpace = "module"

// bundle builds from the files that find gives.
func (o BundleOptions) bundle(find func(importer, specifier string) (File, error)) (*Bundle, *errs.Error) {
	modules := api.Plugin{Name: "modules", Setup: func(build api.PluginBuild) {
		build.OnResolve(api.OnResolveOptions{Filter: ".*"}, func(args api.OnResolveArgs) (api.OnResolveResult, error) {
			if Builtins()[args.Path] != "" || slices.ContainsFunc(o.Externals, func(pattern string) bool { return isExternal(pattern, args.Path) }) {
				return api.OnResolveResult{External: true}, nil
			}
			if strings.HasPrefix(args.Path, "node:") || strings.HasPrefix(args.Path, "cloudflare:") {
				return api.OnResolveResult{}, fmt.Errorf("the sandbox does not have the module %q", args.Path)
			}
			file, err := find(args.Importer, args.Path)
			return api.OnResolveResult{Path: file.Name, Namespace: moduleSpace, PluginData: file.Text}, err
		})
		build.OnLoad(api.OnLoadOptions{Filter: ".*", Namespace: moduleSpace}, func(args api.OnLoadArgs) (api.OnLoadResult, error) {
			text, _ := args.PluginData.(string)
			return api.OnLoadResult{Contents: &text, Loader: loaderOf(args.Path)}, nil
		})
	}}
	result := api.Build(api.BuildOptions{
		EntryPoints: []string{o.Main}, Plugins: []api.Plugin{modules}, AbsWorkingDir: "/", Outfile: "/bundle.js",
		Bundle: true, Format: api.FormatESModule, Platform: api.PlatformNeutral, Target: api.ES2024, Metafile: true,
		MinifyWhitespace: o.Minify, MinifyIdentifiers: o.Minify, MinifySyntax: o.Minify, TsconfigRaw: "{}",
		Sourcemap: api.SourceMapExternal, SourcesContent: api.SourcesContentExclude, LegalComments: api.LegalCommentsNone, LogLevel: api.LogLevelSilent,
	})
	if len(result.Errors) > 0 {
		return nil, BuildError(result.Errors[0])
	}
	bundle := new(Bundle)
	for _, output := range result.OutputFiles {
		if path.Ext(output.Path) == ".map" {
			bundle.SourceMap = string(output.Contents)
		} else {
			bundle.Code = string(output.Contents)
		}
	}
	var meta struct {
		Outputs map[string]struct {
			Exports []string `json:"exports"`
		} `json:"outputs"`
	}
	if err := json.Unmarshal([]byte(result.Metafile), &meta, value.Lenient); err != nil {
		return nil, errs.From(err)
	}
	bundle.Exports = meta.Outputs["bundle.js"].Exports
	return bundle, nil
}

// isExternal matches an import as esbuild's own option does: by package, or by a pattern with one star.
func isExternal(pattern, specifier string) bool {
	if before, after, ok := strings.Cut(pattern, "*"); ok {
		return strings.HasPrefix(specifier, before) && strings.HasSuffix(specifier[len(before):], after)
	}
	return specifier == pattern || strings.HasPrefix(specifier, pattern+"/")
}

// BuildError returns an error of esbuild's with its file and line.
func BuildError(message api.Message) *errs.Error {
	err := errs.BadRequest.Errorf("the code does not build: %.500s", message.Text)
	at := message.Location
	if at == nil {
		return err
	}
	place := Place{fileOf(at.File), at.Line, columnOf(at)}
	return place.Annotate(err).With("file", place.Filename)
}

// fileOf returns a module's own name, given esbuild's.
func fileOf(name string) string { return strings.TrimPrefix(name, moduleSpace+":") }

// serveBundle answers a Bundle frame. It asks the parent for each file, whose answers come on a channel.
func serveBundle(conn *frame.Conn, request frame.Frame, answers <-chan frame.Frame) (string, *errs.Error) {
	var options BundleOptions
	if err := value.Value(request.Fields[0]).Decode(&options); err != nil {
		return "", errs.From(err)
	}
	var asking sync.Mutex
	bundle, err := options.bundle(func(importer, specifier string) (file File, err error) {
		asking.Lock()
		defer asking.Unlock()
		conn.Post(frame.Frame{Kind: frame.Find, Fields: []string{importer, specifier}})
		answer := <-answers
		if answer.Kind == frame.Throw {
			return file, errs.Parse(answer.Fields[0])
		}
		return file, value.Value(answer.Fields[0]).Decode(&file)
	})
	return string(value.Of(bundle)), err
}

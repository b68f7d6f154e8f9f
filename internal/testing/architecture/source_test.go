package architecture

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/itx/itx/"
	root   = "../../.."
)

// notShipped matches the folders that are generated, are for tests, or are another module's.
var notShipped = regexp.MustCompile(`^(gen|e2e|bench|third_party|internal/testing)$|(^|/)(\.\w+|node_modules|testdata|[a-z]+test)$`)

// parseSource reads the files itself, so that Go's test cache sees when they change.
var parseSource = sync.OnceValues(func() (map[string][]*ast.File, error) {
	packages, tree := map[string][]*ast.File{}, os.DirFS(root)
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && notShipped.MatchString(name):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join(root, name), nil, parser.SkipObjectResolution)
		packages[path.Dir(name)] = append(packages[path.Dir(name)], file)
		return err
	})
	return packages, err
})

// eachNode visits the syntax of each shipped package whose folder matches a pattern. It fails if none does, since a
// rule about a package that has moved would otherwise pass for ever.
func eachNode(t *testing.T, pattern string, visit func(folder string, node ast.Node)) {
	t.Helper()
	packages, err := parseSource()
	require.NoError(t, err)
	matches, found := regexp.MustCompile(pattern), false
	for folder, files := range packages {
		if !matches.MatchString(folder) {
			continue
		}
		found = true
		for _, file := range files {
			for node := range ast.Preorder(file) {
				visit(folder, node)
			}
		}
	}
	require.True(t, found, "no package matches %s", pattern)
}

// eachImport is eachNode for imports. One of this module is given as its folder, after "/".
func eachImport(t *testing.T, pattern string, visit func(folder, imported string)) {
	t.Helper()
	eachNode(t, pattern, func(folder string, node ast.Node) {
		if spec, ok := node.(*ast.ImportSpec); ok {
			visit(folder, strings.Replace(strings.Trim(spec.Path.Value, `"`), module, "/", 1))
		}
	})
}

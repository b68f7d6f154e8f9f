package architecture

import (
	"go/ast"
	"go/types"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// A type past these limits has several jobs.
const (
	maxMethods = 40
	maxFields  = 20
)

// largeTypes are past a limit, each for a reason.
var largeTypes = map[string]string{
	"client.Handle":               "it is the Go SDK's handle, with a method that only sends the request for each operation on a context",
	"internal/sandbox/engine.VM":  "it wraps the API of one QuickJS context, a call or two in each method",
	"internal/wire/schema.Schema": "it is data, with a field for each keyword of JSON Schema that is checked",
}

func TestNoTypeGrowsLargeWithoutAReason(t *testing.T) {
	methods, fields := map[string]int{}, map[string]int{}
	eachNode(t, ".", func(folder string, node ast.Node) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv != nil {
				name, _, _ := strings.Cut(strings.TrimPrefix(types.ExprString(node.Recv.List[0].Type), "*"), "[")
				methods[folder+"."+name]++
			}
		case *ast.TypeSpec:
			if structure, ok := node.Type.(*ast.StructType); ok {
				fields[folder+"."+node.Name.Name] = structure.Fields.NumFields()
			}
		}
	})
	large := map[string]bool{}
	for _, measure := range []struct {
		what   string
		counts map[string]int
		limit  int
	}{{"methods", methods, maxMethods}, {"fields", fields, maxFields}} {
		for name, count := range measure.counts {
			if count > measure.limit {
				large[name] = true
				assert.NotEmpty(t, largeTypes[name], "%s has %d %s; split it by job", name, count, measure.what)
			}
		}
	}
	for name := range largeTypes {
		assert.True(t, large[name], "%s is within the limits, and needs no reason", name)
	}
}

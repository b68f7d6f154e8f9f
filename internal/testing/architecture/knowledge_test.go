package architecture

import (
	"go/ast"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLowerLayersDoNotKnowTheProductByItsStrings(t *testing.T) {
	for _, rule := range []struct{ why, in, literal string }{
		{"a door passes every call on as it is", `^(gateway|internal/wire/(capnweb|duplex))`, `^"(provideCapability|revokeCapability)"$`},
		{"a commit says whether it is essential, and a path has an owner", `^services/streams`, `^"/?agents?\b|^"(deleted|revoked|settled|decided)"$`},
	} {
		eachNode(t, rule.in, func(folder string, node ast.Node) {
			if literal, ok := node.(*ast.BasicLit); ok {
				assert.NotRegexp(t, rule.literal, literal.Value, "in %s: %s", folder, rule.why)
			}
		})
	}
}

// Details are for an error's reader. The server branches on its code and its reason.
func TestTheServerReadsNoDetailOfAnError(t *testing.T) {
	eachNode(t, `^(services|gateway|internal/(cluster|server|wire))`, func(folder string, node ast.Node) {
		switch node := node.(type) {
		case *ast.IndexExpr:
			field, ok := node.X.(*ast.SelectorExpr)
			assert.False(t, ok && field.Sel.Name == "Details" && folder != "internal/wire/errs", "%s reads a detail of an error", folder)
		case *ast.BasicLit:
			// The journal has only a run's error to say which approval it failed on. Package runs makes that a typed field.
			if folder != "services/registry/runs" || node.Value != `"details.approvalId"` {
				assert.NotRegexp(t, `^"details\.`, node.Value, "%s reads a detail of an error", folder)
			}
		}
	})
}

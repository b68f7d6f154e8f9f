package sandbox_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox"
)

func TestTheConsoleShowsValuesAsNodeDoes(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for args, want := range map[string]string{
		`"%s is %d%%", "a", 5, { b: "c" }`:                `a is 5% { b: 'c' }`,
		`{ a: { b: { c: { d: 1 } } } }`:                   `{ a: { b: { c: [Object] } } }`,
		`new Map([[{ a: 1 }, new Set([2])]])`:             `Map(1) { { a: 1 } => Set(1) { 2 } }`,
		`((a) => (a.a = [a], a))({})`:                     `<ref *1> { a: [ [Circular *1] ] }`,
		`[new URLSearchParams("a=b"), , 1n]`:              `[ URLSearchParams { 'a' => 'b' }, <1 empty item>, 1n ]`,
		`{ a: { b: "x".repeat(60), c: "y".repeat(10) } }`: "{\n  a: {\n    b: '" + strings.Repeat("x", 60) + "',\n    c: 'yyyyyyyyyy'\n  }\n}",
	} {
		t.Run(args, func(t *testing.T) {
			logs := newWorld(pool, script("() => console.log("+args+")")).succeed(t).Logs
			require.Len(t, logs, 1)
			assert.Equal(t, want, logs[0].Message)
		})
	}
}

package e2e

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/manual"
	"github.com/itx/itx/internal/testing/topology"
)

// released has what the first release stored and answered. upgrade_record_test.go wrote it.
const released = "testdata/released"

// A releasedStore is a store whose server was killed while two calls waited for approval. Its keys are examples.
type releasedStore struct{ MasterKey, Project, Member, Confined string }

// A releasedExample is an example of the released manual, with those parts of its result that were the same each time.
type releasedExample struct {
	Place, Code string
	Result      any
}

func readReleased[T any](t *testing.T, name string) (read T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(readFile(t, filepath.Join(released, name))), &read))
	return read
}

// openReleased starts this version on the release's store of a shape, and returns its member and its confined caller.
func openReleased(t *testing.T, shape topology.Shape) (member, confined Caller) {
	stored, files := readReleased[releasedStore](t, string(shape)+"/keys.json"), os.DirFS(filepath.Join(released, string(shape)))
	d := deploy(t, topology.Config{Shape: shape, Replicas: 1})
	d.replaceStore(t, stored.MasterKey, func(flag, store string) {
		if flag == "--data" {
			require.NoError(t, os.CopyFS(store, files))
			return
		}
		dump, err := fs.ReadFile(files, "dump.sql")
		require.NoError(t, err)
		database, err := pgx.Connect(t.Context(), store)
		require.NoError(t, err)
		defer func() { assert.NoError(t, database.Close(t.Context())) }()
		_, err = database.Exec(t.Context(), string(dump))
		require.NoError(t, err)
	})
	member = d.Admin().At(stored.Project).As(stored.Member)
	return member, member.As(stored.Confined).At("self")
}

func TestCallsThatTheReleaseHeldAreDecidedAfterAnUpgrade(t *testing.T) {
	t.Parallel()
	for _, shape := range []topology.Shape{topology.Single, topology.Replicas} {
		t.Run(string(shape), func(t *testing.T) {
			member, confined := openReleased(t, shape)
			pending := member.eval(t, `return itx.approvals.list({ state: "pending" })`).Array()
			require.Len(t, pending, 2)
			refund, request := pending[0].Get("id").String(), pending[1].Get("id").String()
			assert.Equal(t, "https://pay.example/refunds", pending[1].Get("call.url").String())
			rejected := member.Invoke(t, []string{"approvals", "decide"}, Object{"id": request, "verdict": "reject"}).OK(t)
			assert.Equal(t, "rejected", rejected.Get("result.state").String())
			member.Invoke(t, []string{"approvals", "decide"}, Object{"id": refund, "verdict": "approve"}).OK(t)
			assert.Equal(t, "refunded 80", member.outcomeOfApproval(t, refund).Get("result").String())

			// The release's gate still holds, and a script that meets it is now durable.
			run := confined.enqueue(t, `(itx) => itx.shop.refund(90)`)
			member.Invoke(t, []string{"approvals", "decide"}, Object{"id": member.pendingApproval(t).Get("id").String(), "verdict": "approve"}).OK(t)
			assert.Equal(t, "refunded 90", confined.awaitRun(t, run, "succeeded").Get("result").String())
		})
	}
}

// upgradeSteps has, for each example that needs one, the start of its step in the changelog, and that step as an edit.
var upgradeSteps = map[string]struct{ step, from, to string }{
	"docs/mcp.md:30": {"A gate on a path that nothing answers", `verdict: "hold"`, `verdict: "hold", beforeProvided: true`},
}

func TestTheReleasedManualsExamplesStillRun(t *testing.T) {
	t.Parallel()
	examples := readReleased[[]releasedExample](t, "manual.json")
	require.NotEmpty(t, examples)
	_, steps, _ := strings.Cut(repoFile(t, "CHANGELOG.md"), "### Upgrading")
	steps, _, _ = strings.Cut(steps, "\n#")
	for _, example := range examples {
		t.Run(example.Place, func(t *testing.T) {
			if upgrade, needed := upgradeSteps[example.Place]; needed {
				require.Contains(t, steps, "- "+upgrade.step)
				example.Code = strings.Replace(example.Code, upgrade.from, upgrade.to, 1)
			}
			now := resultOf(t, docExample{manual.Block{Place: example.Place, Code: example.Code}})
			assert.Equal(t, example.Result, common(example.Result, now), "the result is now %v", now)
		})
	}
}

func resultOf(t *testing.T, example docExample) (result any) {
	if text := example.run(t); text != "" {
		require.NoError(t, json.Unmarshal([]byte(text), &result), text)
	}
	return result
}

// common returns a, with null for each part that b does not have too.
func common(a, b any) any {
	switch a := a.(type) {
	case map[string]any:
		other, _ := b.(map[string]any)
		both := map[string]any{}
		for key := range a {
			both[key] = common(a[key], other[key])
		}
		return both
	case []any:
		other, isList := b.([]any)
		if !isList || len(other) != len(a) {
			return nil
		}
		both := make([]any, len(a))
		for i := range a {
			both[i] = common(a[i], other[i])
		}
		return both
	}
	if a != b {
		return nil
	}
	return a
}

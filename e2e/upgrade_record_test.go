//go:build record

package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/manual"
	"github.com/itx/itx/internal/testing/topology"
)

// These write testdata/released. They need a checkout of the release, built with one change: its approvals expire
// after 200 years, so that they are still pending whenever the test runs.
//
//	ITX_TEST_RELEASE=CHECKOUT ITX_TEST_BINARY=CHECKOUT/bin/itx go test -tags record ./e2e -run Record

func writeReleased(t *testing.T, name string, content any) {
	text, err := json.MarshalIndent(content, "", " ")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(released, name), append(text, '\n'), 0o600))
}

func TestRecordTheReleasesStores(t *testing.T) {
	shapes := []topology.Shape{topology.Single, topology.Replicas}
	isolated(t, shapes, topology.Config{Replicas: 1}, func(t *testing.T, p *Project) {
		confined := p.As(p.eval(t, `
			const source = { type: "inline", mainModule: "a.ts", modules: { "a.ts": "export default { refund: (n) => 'refunded ' + n }" } };
			await itx.provideCapability({ name: "shop", capability: { type: "dynamic-worker", source } });
			await itx.egress.setRules([{ key: "writes", match: { methods: ["POST"] }, verdict: "hold" }]);
			const support = await itx.extend({ name: "support" });
			await support.gate({ name: "shop.refund", verdict: "hold", condition: "args[0] > 50" });
			return (await itx.tokens.create({ context: "support" })).token;`).String()).At("self")
		for i, call := range []string{
			`itx.shop.refund(80)`,
			`fetch("https://pay.example/refunds", { method: "POST", body: "amount=80" })`,
		} {
			confined.runInBackground(t.Context(), "async (itx) => "+call, nil)
			eventually(t, func(c *assert.CollectT) {
				assert.Len(c, p.Get(t, "/v1/contexts/"+p.Ref+"/approvals").Get("approvals").Array(), i+1)
			})
		}
		d := p.Deployment
		require.NoError(t, d.Processes[0].Kill())

		folder := filepath.Join(released, string(d.Shape))
		require.NoError(t, os.RemoveAll(folder))
		require.NoError(t, os.MkdirAll(folder, 0o750))
		writeReleased(t, string(d.Shape)+"/keys.json", releasedStore{d.MasterKey, p.ID, p.Token, confined.Token})
		if d.Shape == topology.Single {
			require.NoError(t, os.CopyFS(filepath.Join(folder, "store"), os.DirFS(filepath.Join(d.Data(), "store"))))
			return
		}
		dump, err := exec.CommandContext(t.Context(), "pg_dump", "--no-owner", "--rows-per-insert=1000", d.StoreURL).Output()
		require.NoError(t, err)
		dump = regexp.MustCompile(`(?m)^(\\|--).*\n`).ReplaceAll(dump, nil) // Only psql reads the lines that start with \.
		require.NoError(t, os.WriteFile(filepath.Join(folder, "dump.sql"), dump, 0o600))
	})
}

func TestRecordTheReleasesManual(t *testing.T) {
	root := os.Getenv("ITX_TEST_RELEASE")
	names, err := filepath.Glob(filepath.Join(root, "docs/*.md"))
	require.NoError(t, err)
	var recorded []releasedExample
	for _, name := range append(names, filepath.Join(root, "README.md")) {
		name, err := filepath.Rel(root, name)
		require.NoError(t, err)
		for _, example := range examplesOf(manual.Read(t, root, name)) {
			if example.runs() {
				recorded = append(recorded, releasedExample{example.Place, example.Code, timeless(common(resultOf(t, example), resultOf(t, example)))})
			}
		}
	}
	writeReleased(t, "manual.json", recorded)
}

// timeless returns a result without the times and addresses that two runs share only because they were close together.
func timeless(result any) any {
	switch result := result.(type) {
	case map[string]any:
		for key, item := range result {
			result[key] = timeless(item)
		}
	case []any:
		for i, item := range result {
			result[i] = timeless(item)
		}
	case string:
		if regexp.MustCompile(`\d{4}-\d\d-\d\dT|127\.0\.0\.1|localhost`).MatchString(result) {
			return nil
		}
	}
	return result
}

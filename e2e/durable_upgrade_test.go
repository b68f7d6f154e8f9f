package e2e

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The archive is a data folder of format 1, whose server was killed with 16 scripts running and 4 queued. Each waits
// for an event at /go, and then appends its vars, { n }, to /done. Its key is an example, and protects nothing.
func TestTheQueuedRunsOfTheFirstFormatAreRunOnce(t *testing.T) {
	t.Parallel()
	archive, err := zip.OpenReader("testdata/queued-runs.zip")
	require.NoError(t, err)
	defer func() { _ = archive.Close() }()
	f, script := newFolder(t), filepath.Join(t.TempDir(), "go.js")
	require.NoError(t, os.CopyFS(string(f), archive))
	require.NoError(t, os.WriteFile(script, []byte(`async (itx) => {
		await itx.streams.get("go").append({ type: "go" });
		const read = async (path, type) => (await itx.streams.get(path).getEvents()).filter((event) => event.type.endsWith(type));
		let settled = [];
		while ((settled = await read("itx", "script-run-settled")).length < 20) await new Promise((r) => setTimeout(r, 50));
		return {
			done: (await read("done", "done")).map((event) => event.payload.n).sort(),
			interrupted: settled.filter((event) => event.payload.error?.details?.reason === "interrupted").length,
		};
	}`), 0o600))
	assert.JSONEq(t, `{"done": [17, 18, 19, 20], "interrupted": 16}`, f.cli(t, "run", script).OK(t))
}

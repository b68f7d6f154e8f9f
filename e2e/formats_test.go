package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/testing/topology"
)

func TestTheDataOfEachFormatOpensWhole(t *testing.T) {
	t.Parallel()
	for format := 1; format <= store.Format; format++ {
		set, err := filepath.Abs(fmt.Sprint("testdata/formats/", format))
		require.NoError(t, err)
		read := func(name string) string { return strings.TrimSpace(readFile(t, filepath.Join(set, name))) }
		const script = "e2e/testdata/formats/read.js"

		f := newFolder(t)
		require.NoError(t, os.CopyFS(string(f), os.DirFS(set)))
		assert.JSONEq(t, read("read.json"), f.cli(t, "run", script).OK(t), "from a data folder")

		written := Caller{Deployment: &Deployment{Deployment: &topology.Deployment{MasterKey: read("master.key")}}}
		c := written.restoredInto(t, topology.Replicas, filepath.Join(set, "itx.backup"))
		assert.JSONEq(t, read("read.json"), c.Admin().CLI(t, "run", script).OK(t), "from a backup, in a cluster")
		assert.Equal(t, "child", c.As(read("token")).Get(t, "/v1/contexts/self").OK(t).Get("name").String())
	}
}

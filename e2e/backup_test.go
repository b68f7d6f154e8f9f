package e2e

import (
	"context"
	"os"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
)

// restoredInto returns the caller on a new deployment that has a backup of its own one.
func (c Caller) restoredInto(t *testing.T, shape topology.Shape, file string) Caller {
	t.Helper()
	d := deploy(t, topology.Config{Shape: shape, Replicas: 1, Args: allowLoopback})
	d.replaceStore(t, c.Deployment.MasterKey, func(flag, store string) {
		outputOf(t, command(t, nil, "restore", file, flag, store), "").OK(t)
		outputOf(t, command(t, nil, "restore", file, flag, store), "").Fails(t, "has data already")
	})
	c.Deployment, c.Gateway = d, d.Processes[0]
	return c
}

func TestABackupOfAServingMachineGoesIntoAClusterAndBack(t *testing.T) {
	t.Parallel()
	p := deploy(t, topology.Config{Shape: topology.Single, Args: allowLoopback}).NewProject(t)
	api, file := newUpstream(t, echoAuthorization), t.TempDir()+"/itx.backup"
	p.setSecret(t, Object{"path": "/secrets/key", "material": "the-material", "origins": []string{api.URL}})
	p.provideAddress(t, "counter", counterAddress(t)).OK(t)
	p.Invoke(t, increment).OK(t)

	// Each round appends to "/a" and then to "/b", so at any one moment "/a" is at most one ahead.
	handle, writing := p.goSDK(t), make(chan struct{})
	going, stop := context.WithCancel(t.Context())
	appendTypes(t, handle.Stream("/a"), "t")
	appendTypes(t, handle.Stream("/b"), "t")
	go func() {
		defer close(writing)
		for i := 0; going.Err() == nil; i++ {
			_, _ = handle.Stream([]string{"/a", "/b"}[i%2]).Append(going, client.EventInput{Type: "t"})
		}
	}()
	p.CLI(t, "backup", file).Fails(t, "admin")
	p.Admin().CLI(t, "backup", file).OK(t)
	stop()
	<-writing

	c := p.Caller
	for i, shape := range []topology.Shape{topology.Replicas, topology.Single} {
		c = c.restoredInto(t, shape, file)
		got := c.Run(t, `async (itx) => {
			await fetch(vars.url, { headers: { authorization: 'getSecret("/secrets/key")' } });
			return [await itx.counter.increment(), await itx.streams.get("/a").headOffset() - await itx.streams.get("/b").headOffset()];
		}`, Object{"url": api.URL})
		assert.EqualValues(t, 2+i, got.Get("0").Int())
		assert.Contains(t, []int64{0, 1}, got.Get("1").Int())
		c.Admin().CLI(t, "backup", file).OK(t)
	}
	assert.Equal(t, []string{"the-material", "the-material"}, api.received("Authorization"))
}

func TestRestoreRefusesWhatIsNoWholeBackup(t *testing.T) {
	t.Parallel()
	from, to, file := newFolder(t), newFolder(t), t.TempDir()+"/itx.backup"
	from.cli(t, "backup", file).OK(t)
	whole, err := os.ReadFile(file)
	require.NoError(t, err)
	flipped := slices.Clone(whole)
	flipped[len(flipped)-1] ^= 1
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	for cause, content := range map[string][]byte{
		"cut short": whole[:len(whole)/2], "damaged": flipped, "not one that": []byte("some other file"),
		"format 99": encoder.EncodeAll([]byte("itx backup 99\n\x00"), nil),
	} {
		require.NoError(t, os.WriteFile(file, content, 0o600))
		to.cli(t, "restore", file).Fails(t, cause)
	}
	assert.NoDirExists(t, to.file("store"))
}

func TestDoctorNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	assert.Contains(t, f.cli(t, "doctor").OK(t), "no data yet")
	f.cli(t, "projects", "list").OK(t)
	assert.Regexp(t, `(?s)sandbox.*ok +keys.*ok +server`, f.cli(t, "doctor").OK(t))
	require.NoError(t, os.Chmod(f.file("master.key"), 0o644))
	found := f.cli(t, "doctor")
	found.Fails(t, "keys")
	assert.Contains(t, found.Stdout, "chmod 600")

	p := sharedProject(t, topology.Cluster)
	d := p.Deployment
	assert.Regexp(t, `(?s)ok +store.*ok +redis.*ok +server.*ok +model`, p.CLI(t, "doctor", "--store", d.StoreURL, "--redis", d.Redis.URL()).OK(t))
	d.Admin().As("wrong").CLI(t, "doctor").Fails(t, "server")
}

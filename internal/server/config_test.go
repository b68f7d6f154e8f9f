package server

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/server/datadir"
)

func TestCheckNamesTheFlagThatIsWrong(t *testing.T) {
	const store = "postgres://db"
	all, peers := AllServices(), []string{"streams=a:1", "registry=b:1", "egress=c:1"}
	for _, c := range []struct {
		config Config
		says   string // empty if it is good
	}{
		{Config{Services: all}, ""},
		{Config{Services: []string{Registry, Streams, Egress, Gateway}}, ""},
		{Config{Services: all, Store: store, Redis: "redis://r"}, ""},
		{Config{Services: []string{Gateway}, Peers: peers}, ""},
		{Config{}, "names no service"},
		{Config{Services: []string{"mail"}}, `no service "mail"`},
		{Config{Services: []string{Registry}}, "separate services need --store"},
		{Config{Services: all, Redis: "redis://r"}, "for a cluster"},
		{Config{Services: all, Store: store}, "needs --redis"},
		{Config{Services: all, TLS: TLSFiles{Cert: "cert.pem"}}, "go together"},
		{Config{Services: all, Limits: Limits{MaxRate: -1}}, "cannot be negative"},
		{Config{Services: all, EgressAllow: []string{"nowhere"}}, "--egress-allow"},
		{Config{Services: []string{Gateway}, Peers: peers[:2]}, "--peer egress=HOST:PORT"},
		{Config{Services: []string{Gateway}, Peers: []string{"gateway=a:1"}}, "must be SERVICE=GRPC_TARGET"},
		{Config{Services: []string{Gateway}, Peers: []string{"streams=http://a"}}, "has a URL"},
		{Config{Services: []string{Gateway}, Peers: append(peers, "streams=dns:///a:1")}, "more than once"},
	} {
		if err := c.config.Check(); c.says == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, c.says)
		}
	}
}

func TestAKeyComesFromItsVariableItsFileOrTheFolder(t *testing.T) {
	key, dir := Key{Variable: "ITX_TEST_KEY", File: "test.key"}, datadir.Dir(t.TempDir())
	read := func() string {
		text, err := key.Read(dir)
		require.NoError(t, err)
		return text
	}
	assert.Empty(t, read())
	require.NoError(t, dir.WriteKey(key.File, "folder"))
	assert.Equal(t, "folder", read())
	require.NoError(t, dir.WriteKey("other", "file"))
	t.Setenv(key.Variable+"_FILE", dir.Path("other"))
	assert.Equal(t, "file", read())
	t.Setenv(key.Variable, " variable\n")
	_, err := key.Read(dir)
	require.ErrorContains(t, err, "unset one")
	t.Setenv(key.Variable+"_FILE", "")
	assert.Equal(t, "variable", read())
}

func TestNoMasterKeyIsMadeForAStoreThatExists(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	require.NoError(t, os.Mkdir(dir.Path(storeFolder), 0o700))
	_, err := makeMasterKey(dir)
	require.ErrorContains(t, err, "master key that is not there")
	assert.NoFileExists(t, dir.Path(masterKey.File))
}

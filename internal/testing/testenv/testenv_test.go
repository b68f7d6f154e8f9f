package testenv

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ownerVariable = "ITX_TESTENV_OWNER"

func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) == "" {
		os.Exit(m.Run())
	}
	if err := own(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// own starts both servers, says where they are, and waits to be killed.
func own() error {
	p, err := StartPostgres(context.Background())
	if err != nil {
		return err
	}
	r, err := StartRedis(context.Background())
	if err != nil {
		return err
	}
	fmt.Printf("%q %q %q %q\n", p.Addr(), p.dir, r.Addr(), r.dir)
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func queryText(t *testing.T, url, query string) (text string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	require.NoError(t, conn.QueryRow(t.Context(), query).Scan(&text))
	require.NoError(t, conn.Close(t.Context()))
	return text
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	p := NewPostgres(t)
	url := p.Database(t)
	assert.Equal(t, "on", queryText(t, url, "SHOW fsync"))
	object := queryText(t, url, "SELECT lo_from_bytea(0, 'kept')::text")
	assert.Equal(t, "0", queryText(t, p.Database(t), "SELECT count(*)::text FROM pg_largeobject"))

	for _, mode := range []ShutdownMode{Fast, Immediate} {
		pid := p.PID()
		require.NoError(t, p.Restart(t.Context(), mode))
		assert.NotEqual(t, pid, p.PID())
		assert.Equal(t, "kept", queryText(t, url, "SELECT encode(lo_get("+object+"), 'escape')"))
	}

	require.NoError(t, p.Stop())
	assert.False(t, listening(p.Addr()))
	assert.NoDirExists(t, p.dir)
}

func TestRedis(t *testing.T) {
	t.Parallel()
	for want, args := range [][]string{nil, {"--appendonly", "yes", "--appendfsync", "always"}} {
		r := NewRedis(t, args...)
		client := r.client()
		require.NoError(t, client.Set(t.Context(), "flushed", 1, 0).Err())
		require.NoError(t, r.FlushAll(t.Context()))
		require.NoError(t, client.Set(t.Context(), "kept", 1, 0).Err())
		require.NoError(t, r.Restart(t.Context()))
		keys, err := client.DBSize(t.Context()).Result()
		require.NoError(t, err)
		assert.EqualValues(t, want, keys)
		require.NoError(t, client.Close())
		require.NoError(t, r.Stop())
		assert.False(t, listening(r.Addr()))
	}
}

// It is not parallel: a child that another test has forked holds this one's sockets until it executes.
func TestAPortIsReservedUntilItIsReleased(t *testing.T) {
	port, err := ReservePort()
	require.NoError(t, err)
	defer port.Release()
	_, err = net.ListenPacket("udp", port.Addr())
	require.ErrorIs(t, err, syscall.EADDRINUSE, "another reservation could choose it")
	port.Release()
	claim, err := net.ListenPacket("udp", port.Addr())
	require.NoError(t, err)
	require.NoError(t, claim.Close())
}

func TestFailedStartShowsTheLog(t *testing.T) {
	t.Parallel()
	_, err := StartRedis(t.Context(), "--no-such-option", "1")
	require.ErrorContains(t, err, "no-such-option")
}

func TestServersEndWithTheirOwner(t *testing.T) {
	t.Parallel()
	owner := exec.CommandContext(t.Context(), os.Args[0])
	owner.Env, owner.Stderr = append(os.Environ(), ownerVariable+"=1"), os.Stderr
	_, err := owner.StdinPipe()
	require.NoError(t, err)
	stdout, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	var addrs, dirs [2]string
	_, err = fmt.Fscanf(bufio.NewReader(stdout), "%q %q %q %q\n", &addrs[0], &dirs[0], &addrs[1], &dirs[1])
	require.NoError(t, err)
	require.True(t, listening(addrs[0]) && listening(addrs[1]))

	require.NoError(t, owner.Process.Kill())
	require.Error(t, owner.Wait())
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		for i := range addrs {
			assert.False(t, listening(addrs[i]))
			assert.NoDirExists(t, dirs[i])
		}
	}, time.Minute, 50*time.Millisecond)
}

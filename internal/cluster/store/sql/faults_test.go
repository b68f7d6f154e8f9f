package sql

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/testing/testenv"
	"github.com/itx/itx/internal/wire/errs"
)

// syncBytes is the length of the message that ends a round trip.
const syncBytes = 5

func requireUnknown(t *testing.T, err error) {
	t.Helper()
	var stale *store.StaleError
	require.Error(t, err)
	require.NotErrorIs(t, err, store.ErrNotCommitted)
	require.NotErrorAs(t, err, &stale)
}

func awaitRow(t *testing.T, conn *pgx.Conn, query string) {
	t.Helper()
	require.Eventually(t, func() bool {
		tag, err := conn.Exec(t.Context(), query)
		return err == nil && tag.RowsAffected() > 0
	}, 10*time.Second, 5*time.Millisecond, query)
}

func TestFaults(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*testing.T, string){
		"lost reply":       testLostReply,
		"lost request":     testLostRequest,
		"repeatable calls": testRepeatableCalls,
		"errors of COMMIT": testErrorsOfCommit,
		"frozen commit":    testFrozenCommit,
		"frozen renewal":   testFrozenRenewal,
		"stalled renewal":  testStalledRenewal,
		"bounded scan":     testScanFetchesLittleInVain,
		"interrupted scan": testInterruptedScan,
		"refused up front": testRefusedUpFront,
		"claim waits":      testClaimWaitsForCommit,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server.Database(t))
		})
	}
}

func testLostReply(t *testing.T, database string) {
	link := newProxy(t, database)
	s := open(t, link.url)
	fences := claim(t, s, "a")
	link.arm("doubtful", loseReply, 0)
	requireUnknown(t, write(t.Context(), s, fences, "k", "doubtful"))
	claim(t, s, "a")
	assert.Equal(t, "doubtful", read(t, s, "k"))
}

func testLostRequest(t *testing.T, database string) {
	link := newProxy(t, database)
	s := open(t, link.url)
	fences := claim(t, s, "a")
	link.arm("doubtful", loseRequest, 0)
	requireUnknown(t, write(t.Context(), s, fences, "k", "doubtful"))
	claim(t, s, "a")
	assert.Empty(t, read(t, s, "k"), "a commit in doubt is not sent again")
}

func testRepeatableCalls(t *testing.T, database string) {
	link := newProxy(t, database)
	s := open(t, link.url)
	sprung := link.arm("claimant", loseReply, 0)
	fences := claim(t, s, "claimant")
	<-sprung

	sprung = link.arm("INSERT INTO itx_records", loseRequest, 0)
	require.NoError(t, write(t.Context(), s, fences, "needle", "v"), "the connection was lost before the commit was sent")
	<-sprung

	sprung = link.arm("needle", loseReply, 0)
	assert.Equal(t, "v", read(t, s, "needle"))
	<-sprung
}

// testErrorsOfCommit raises errors in the COMMIT itself, by a deferred trigger.
func testErrorsOfCommit(t *testing.T, database string) {
	s, admin := open(t, database), connect(t, database)
	exec(t, admin, `
		CREATE SEQUENCE attempts;
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('attempts') < 3 THEN RAISE USING ERRCODE = encode(NEW.key, 'escape'); END IF;
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER refuse AFTER INSERT ON itx_records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse()`)
	commit := func(state string) error {
		exec(t, admin, "ALTER SEQUENCE attempts RESTART")
		return write(t.Context(), s, nil, state, "v")
	}
	for _, state := range []string{serializationFailure, deadlockDetected} {
		require.NoError(t, commit(state))
		assert.Equal(t, "v", read(t, s, state))
	}
	require.ErrorIs(t, commit("23514"), store.ErrNotCommitted)
	requireUnknown(t, commit(unknownCompletion))
	requireUnknown(t, commit("XX000"))
}

// testFrozenCommit freezes a holder at points all through the sending of a commit.
func testFrozenCommit(t *testing.T, database string) {
	link := newProxy(t, database)
	holder, other := open(t, link.url), open(t, database)
	outcomes := map[string]bool{}
	// The last bytes are the fence check, then the COMMIT, then the end of the round trip.
	for _, held := range []int{syncBytes, syncBytes + 1, 200, 300} {
		key := fmt.Sprint("k", held)
		fences := claim(t, holder, "holder")
		sprung := link.arm("frozen", freeze, held)
		var commit errgroup.Group
		commit.Go(func() error { return write(t.Context(), holder, fences, key, "frozen") })
		<-sprung
		awaitRow(t, connect(t, database), fmt.Sprintf(`SELECT FROM itx_records WHERE key = '%s' UNION ALL
			SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'ClientRead' AND xact_start IS NOT NULL`, key))

		taken := claim(t, other, "other")
		outcomes[read(t, other, key)] = true
		require.NoError(t, write(t.Context(), other, taken, key, "other"))
		link.cut()
		requireUnknown(t, commit.Wait())
		assert.Equal(t, "other", read(t, other, key))
	}
	assert.Equal(t, map[string]bool{"frozen": true, "": true}, outcomes)
}

// freezeRenewal leaves a renewal with its rows locked, until the test ends.
func freezeRenewal(t *testing.T, database string, fences []store.Fence) {
	link := newProxy(t, database)
	holder := open(t, link.url)
	require.NoError(t, link.listener.Close()) // A frozen replica does not connect again.
	link.arm("streams/0", freeze, syncBytes)
	var renewal errgroup.Group
	renewal.Go(func() error {
		_, err := holder.Renew(t.Context(), fences, time.Hour)
		return err
	})
	t.Cleanup(func() {
		link.cut()
		assert.Error(t, renewal.Wait())
	})
	awaitRow(t, connect(t, database), `SELECT FROM pg_stat_activity
		WHERE datname = current_database() AND wait_event = 'ClientRead' AND backend_xid IS NOT NULL`)
}

func testFrozenRenewal(t *testing.T, database string) {
	s := open(t, database)
	fences := claim(t, s, "holder")
	freezeRenewal(t, database, fences)
	taken := claim(t, s, "other")
	assert.Greater(t, taken[0].Epoch, fences[0].Epoch)
}

func testStalledRenewal(t *testing.T, database string) {
	s := open(t, database)
	fences := claim(t, s, "holder")
	exec(t, connect(t, database), "BEGIN; UPDATE itx_leases SET expires = now()")
	require.NoError(t, write(t.Context(), s, fences, "k", "v"))
}

// testClaimWaitsForCommit holds a commit between its fence check and its end.
func testClaimWaitsForCommit(t *testing.T, database string) {
	s, admin := open(t, database), connect(t, database)
	exec(t, admin, `
		CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(2); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER linger AFTER INSERT ON itx_records INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION linger()`)
	fences := claim(t, s, "old")
	var commit errgroup.Group
	commit.Go(func() error { return write(t.Context(), s, fences, "k", "slow") })
	awaitRow(t, admin, "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'")
	claim(t, s, "new")
	assert.Equal(t, "slow", read(t, s, "k"))
	require.NoError(t, commit.Wait(), "a session that is only slow is not evicted")
}

func testScanFetchesLittleInVain(t *testing.T, database string) {
	link := newProxy(t, database)
	s := open(t, link.url)
	// Small values come first, so that the pages have grown when the large ones begin.
	exec(t, connect(t, database), `INSERT INTO itx_records
		SELECT int4send(i), convert_to(repeat('x', CASE WHEN i < 1000 THEN 8 ELSE 1 << 20 END), 'UTF8') FROM generate_series(0, 1030) AS i`)
	for _, reverse := range []bool{false, true} {
		link.received.Store(0)
		taken := 0
		require.NoError(t, s.Scan(t.Context(), store.Range{End: []byte{1}, Reverse: reverse, Limit: 10_000}, func(_, value []byte) bool {
			taken += len(value)
			return taken < 2<<20
		}))
		assert.GreaterOrEqual(t, taken, 2<<20)
		assert.Less(t, link.received.Load(), int64(taken+pageBytes))
	}
}

func testInterruptedScan(t *testing.T, database string) {
	link := newProxy(t, database)
	s := open(t, link.url)
	exec(t, connect(t, database), `INSERT INTO itx_records SELECT int4send(i), '' FROM generate_series(1, 1000) AS i`)
	visits := 0
	err := s.Scan(t.Context(), store.Range{End: []byte{1}}, func(_, _ []byte) bool {
		link.cut()
		visits++
		return true
	})
	require.True(t, errs.Is(err, errs.Unavailable), "it cannot go on as of the same moment: %v", err)
	assert.LessOrEqual(t, visits, firstPageRows)
}

func testRefusedUpFront(t *testing.T, database string) {
	s := open(t, database)
	var huge strings.Builder
	for range 1000 {
		huge.WriteString(rand.Text())
	}
	require.ErrorIs(t, write(t.Context(), s, nil, huge.String(), "v"), store.ErrNotCommitted)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := write(ctx, s, nil, "k", "v")
	require.ErrorIs(t, err, store.ErrNotCommitted)
	require.ErrorIs(t, err, context.Canceled)

	require.NoError(t, s.Close())
	require.ErrorIs(t, write(t.Context(), s, nil, "k", "v"), store.ErrNotCommitted)
}

func TestRestart(t *testing.T) {
	t.Parallel()
	server := testenv.NewPostgres(t)
	s := open(t, server.Database(t))
	fences := claim(t, s, "a")
	for _, mode := range []testenv.ShutdownMode{testenv.Fast, testenv.Immediate} {
		var fillPool errgroup.Group
		for range 8 {
			fillPool.Go(func() error { return write(t.Context(), s, fences, "before", fmt.Sprint(mode)) })
		}
		require.NoError(t, fillPool.Wait())
		require.NoError(t, server.Restart(t.Context(), mode))
		require.NoError(t, write(t.Context(), s, fences, "after", "v"))
		assert.Equal(t, fmt.Sprint(mode), read(t, s, "before"))
	}

	require.NoError(t, server.Shutdown(testenv.Fast))
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, write(ctx, s, fences, "k", "refused"), store.ErrNotCommitted)
	require.Error(t, s.Ping(ctx))

	var waiting errgroup.Group
	waiting.Go(func() error { return write(t.Context(), s, fences, "k", "waited") })
	require.NoError(t, server.Start(t.Context()))
	require.NoError(t, waiting.Wait())
	assert.Equal(t, "waited", read(t, s, "k"))
}

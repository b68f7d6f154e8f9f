package sql

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestMigrations(t *testing.T) {
	t.Parallel()

	t.Run("replicas start together", func(t *testing.T) {
		t.Parallel()
		database := server.Database(t)
		var replicas errgroup.Group
		for range 8 {
			replicas.Go(func() error {
				s, err := Open(t.Context(), database, testLog(t))
				if err != nil {
					return err
				}
				defer s.pool.Close()
				return write(t.Context(), s, nil, "k", "v")
			})
		}
		require.NoError(t, replicas.Wait())
		var applied int
		require.NoError(t, connect(t, database).QueryRow(t.Context(), "SELECT count(*) FROM itx_migrations WHERE version_id = 1").Scan(&applied))
		assert.Equal(t, 1, applied)
	})

	t.Run("a replica dies while it migrates", func(t *testing.T) {
		t.Parallel()
		database := server.Database(t)
		link := newProxy(t, database)
		sprung := link.arm("itx_fences", freeze, syncBytes)
		var victim errgroup.Group
		life, kill := context.WithCancel(t.Context())
		defer kill()
		victim.Go(func() error {
			_, err := Open(life, link.url, testLog(t))
			return err
		})
		<-sprung
		link.close()
		kill()
		awaitRow(t, connect(t, database), "SELECT FROM itx_migration_lock WHERE locked")

		ctx, cancel := context.WithTimeout(t.Context(), lockLease+10*time.Second)
		defer cancel()
		s, err := Open(ctx, database, testLog(t))
		require.NoError(t, err)
		defer s.pool.Close()
		require.NoError(t, write(ctx, s, claim(t, s, "a"), "k", "v"))
		require.Error(t, victim.Wait())
	})

	t.Run("the tables were made and their versions not recorded", func(t *testing.T) {
		t.Parallel()
		database := server.Database(t)
		require.NoError(t, write(t.Context(), open(t, database), nil, "k", "v"))
		exec(t, connect(t, database), "DELETE FROM itx_migrations")
		assert.Equal(t, "v", read(t, open(t, database), "k"))
	})

	t.Run("a newer schema is refused", func(t *testing.T) {
		t.Parallel()
		database := server.Database(t)
		open(t, database)
		exec(t, connect(t, database), "INSERT INTO itx_migrations (version_id, is_applied) VALUES (9999, true)")
		_, err := Open(t.Context(), database, testLog(t))
		require.ErrorContains(t, err, "schema version 9999")
	})
}

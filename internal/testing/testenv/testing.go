package testenv

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// NewPostgres starts a PostgreSQL server that stops when the test ends.
func NewPostgres(t testing.TB) *Postgres {
	t.Helper()
	p, err := StartPostgres(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Stop()) })
	return p
}

// Database is NewDatabase for a test.
func (p *Postgres) Database(t testing.TB) string {
	t.Helper()
	url, err := p.NewDatabase(t.Context())
	require.NoError(t, err)
	return url
}

// NewRedis starts a Redis server that stops when the test ends.
func NewRedis(t testing.TB, args ...string) *Redis {
	t.Helper()
	r, err := StartRedis(t.Context(), args...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.Stop()) })
	return r
}

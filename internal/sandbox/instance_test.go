package sandbox_test

import (
	"context"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// memoryStorage keeps an object's pages.
type memoryStorage struct {
	pages map[int]string
	state sandbox.State
}

func (s *memoryStorage) Read(_ context.Context, first, count int) ([]byte, error) {
	data := make([]byte, count*sandbox.PageSize)
	for i := range count {
		copy(data[i*sandbox.PageSize:], s.pages[first+i])
	}
	return data, nil
}

func (s *memoryStorage) Stage(pages map[int]string) error { return s.Commit(pages, s.state) }

func (s *memoryStorage) Commit(pages map[int]string, state sandbox.State) error {
	maps.Copy(s.pages, pages)
	s.state = state
	return nil
}

func newStorage() *memoryStorage { return &memoryStorage{pages: map[int]string{}} }

func bundle(tb testing.TB, pool *sandbox.Pool, members string) *sandbox.Bundle {
	tb.Helper()
	modules := sandbox.Modules{Digest: members, Read: func(string) ([]byte, error) {
		return []byte(`import { DurableObject } from "cloudflare:workers"; export default class extends DurableObject {` + members + `}`), nil
	}}
	modules.Main = "main.js"
	built, err := pool.Bundle(tb.Context(), "prj", modules)
	require.NoError(tb, err)
	return built
}

// workerOf returns a class that has these members: a stateful object if it has storage, and otherwise a worker.
func workerOf(tb testing.TB, pool *sandbox.Pool, members string, storage *memoryStorage) sandbox.Worker {
	tb.Helper()
	worker := sandbox.Worker{
		Project: "prj", Class: sandbox.Member, Bundle: bundle(tb, pool, members), Export: "default", Context: "ctx", Session: "ses", Log: func(sandbox.Log) {},
	}
	if storage != nil {
		worker.ObjectID, worker.Storage, worker.State = "object", storage, storage.state
	}
	return worker
}

func load(tb testing.TB, pool *sandbox.Pool, members string, storage *memoryStorage) *sandbox.Instance {
	tb.Helper()
	instance, err := pool.Load(tb.Context(), workerOf(tb, pool, members, storage), echo)
	require.NoError(tb, err)
	return instance
}

func call(tb testing.TB, instance *sandbox.Instance, method string, args ...value.Value) value.Value {
	tb.Helper()
	result, err := instance.Call(tb.Context(), sandbox.Main, []string{method}, args)
	assert.NoError(tb, err)
	return result
}

func TestInstancesShareTheirBundle(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	assert.Same(t, bundle(t, pool, "a() {}"), bundle(t, pool, "a() {}"))
}

func TestAnInstanceKeepsNothingOfItsCalls(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{Memory: 2 << 20})
	t.Run("results", func(t *testing.T) {
		// The ballast leaves less room than the calls would take at a hundred bytes each.
		instance := load(t, pool, `static ballast = new ArrayBuffer(1200 << 10); async echo(sent) { return sent; }`, nil)
		var callers sync.WaitGroup
		for range 16 {
			callers.Go(func() {
				for i := 0; i < 300 && !t.Failed(); i++ {
					call(t, instance, "echo", `{"a":["b"]}`)
				}
			})
		}
		callers.Wait()
	})
	t.Run("bodies that have been read", func(t *testing.T) {
		instance := load(t, pool, `get() { return new Response(ReadableStream.from([new Uint8Array(100_000)])); }`, nil)
		for range 30 {
			response, err := call(t, instance, "get").Response()
			require.NoError(t, err)
			body, err := response.Body.Live()
			for chunk := value.Value(""); err == nil && chunk != value.Null; {
				chunk, err = instance.Call(t.Context(), body.ID, []string{"read"}, nil)
			}
			require.NoError(t, err)
		}
	})
}

func TestAnObjectThatAbortsStoresNoPartOfATransaction(t *testing.T) {
	t.Parallel()
	const members = `
		put(n) { this.ctx.storage.kv.put("a", n); this.ctx.storage.kv.put("b", n); }
		half() { this.ctx.storage.transactionSync(() => { this.ctx.storage.kv.put("a", 2); this.ctx.abort("enough"); }); }
		get() { return [...this.ctx.storage.kv.list()].join(); }`
	pool, storage := newPool(t, sandbox.Limits{}), newStorage()
	instance := load(t, pool, members, storage)
	call(t, instance, "put", "1")
	_, err := instance.Call(t.Context(), sandbox.Main, []string{"half"}, nil)
	require.ErrorContains(t, err, "enough")
	require.Error(t, instance.Wait())
	assert.Equal(t, value.Value(`"a,1,b,1"`), call(t, load(t, pool, members, storage), "get"))
}

// BenchmarkInstance calls warm stored code.
func BenchmarkInstance(b *testing.B) {
	const item = `{"id":1234567890,"price":12.34,"tags":["a","é"],"paid":true,"note":"line\n0123456789abcdef"}`
	small, large := value.Value(`{"text":"`+strings.Repeat("x", 245)+`"}`), value.Value("["+strings.Repeat(item+",", 7600)+"1]")
	for _, row := range []struct {
		name, members string
		sent          value.Value
		stateful      bool
	}{
		{"callBack", `async f(sent) { await (await this.env.ITX.get()).admin.echo(1); return sent; }`, small, false},
		{"700kB", `f(sent) { return sent; }`, large, false},
		{"700kB/callBack", `f(sent) { return this.env.ITX.get().echo(sent); }`, large, false},
		{"700kB/put", `n = 0; f(sent) { return this.ctx.storage.put("k" + this.n++ % 8, [this.n, sent]); }`, large, true},
		{"counter", `t = this.ctx.storage.sql.exec("CREATE TABLE c (id INTEGER PRIMARY KEY, n)");
			f() { return this.ctx.storage.sql.exec("INSERT INTO c VALUES (1, 1) ON CONFLICT DO UPDATE SET n = n + 1 RETURNING n").one().n; }`, "0", true},
	} {
		b.Run(row.name, func(b *testing.B) {
			var storage *memoryStorage
			if row.stateful {
				storage = newStorage()
			}
			instance := load(b, newPool(b, sandbox.Limits{}), row.members, storage)
			for b.Loop() {
				call(b, instance, "f", row.sent)
			}
		})
	}
}

func TestAnOverdueCallFailsUnlessItIsGivenMoreTime(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	worker := workerOf(t, pool, `never() { return new Promise(() => {}); }`, nil)
	var asked []time.Time
	late := errs.Timeout.Errorf("late")
	worker.CallTime, worker.Overdue = 10*time.Millisecond, func(since time.Time) error {
		if asked = append(asked, since); len(asked)%3 > 0 {
			return nil
		}
		return late
	}
	instance, err := pool.Load(t.Context(), worker, echo)
	require.NoError(t, err)
	for range 2 {
		_, err = instance.Call(t.Context(), sandbox.Main, []string{"never"}, nil)
		require.ErrorIs(t, err, late)
	}
	require.Len(t, asked, 6)
	assert.True(t, asked[1].After(asked[0]))
}

package sandbox

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A brokenChild is the socket of a child that sends what it likes.
type brokenChild struct{ io.Reader }

func (brokenChild) Write(p []byte) (int, error) { return len(p), nil }
func (brokenChild) Close() error                { return nil }

type checkedStorage struct{ t *testing.T }

func (s checkedStorage) Read(_ context.Context, first, count int) ([]byte, error) {
	assert.True(s.t, first >= 0 && first <= frame.MaxPages && count >= 0 && count <= frame.MaxReadPages, "%d pages from %d", count, first)
	return nil, nil
}

func (s checkedStorage) Stage(pages map[int]string) error {
	return s.Commit(pages, State{Pages: frame.MaxPages})
}

func (s checkedStorage) Commit(pages map[int]string, state State) error {
	assert.True(s.t, state.Pages >= 0 && state.Pages <= frame.MaxPages && state.Alarm >= 0, "%v", state)
	for number, page := range pages {
		assert.True(s.t, number >= 0 && number < state.Pages && len(page) == PageSize, "page %d of %d", number, state.Pages)
	}
	return nil
}

func FuzzTheParentChecksAllThatAChildSays(f *testing.F) {
	say := func(kind frame.Kind, id uint64, fields ...string) []byte {
		return frame.Frame{Kind: kind, ID: id, Ref: 1, Fields: fields}.Append(nil)
	}
	for _, frames := range [][][]byte{
		{say(frame.Call, 1, "ctx", "", `["a"]`, "1"), say(frame.Abort, 1), say(frame.Return, 0, `{"a":1}`), say(frame.Done, 0)},
		{say(frame.Call, 1, "ctx", "", `["a"]`, `1,2`), say(frame.Call, 2, "ctx", "a.b", `[]`), say(frame.Return, 0, `{"a":`)},
		{say(frame.Call, 1, "\xff", "", `["a"]`), say(frame.Call, 2, "", "\xff", `["a"]`), say(frame.Call, 3, "ctx", "", "[\"\xff\\ud800\"]")},
		{say(frame.Log, 0, "loud", "\xff"), say(frame.Log, 0, "log", strings.Repeat("x", 100)), say(frame.LogsCut, 2), say(frame.Hung, 0)},
		{say(frame.Throw, 0, `{"code":"FORBIDDEN","message":"\ud800","details":{"a":[1],"a":2}}`)},
		{say(frame.Write, 1, frame.JoinPages(map[int][]byte{0: make([]byte, PageSize)})), say(frame.Read, 1<<40), say(frame.Write, 0, ""), say(frame.Stop, 0)},
	} {
		f.Add(bytes.Join(frames, nil))
	}
	limits := Limits{Value: 1 << 10, LogBytes: 64, LogLines: 2}
	f.Fuzz(func(t *testing.T, said []byte) {
		synctest.Test(t, func(t *testing.T) {
			pool := NewPool(Config{Limits: limits})
			defer pool.Close()
			e := newExecution(t.Context(), pool.NewRun(Script{}, func(_ context.Context, call Call) (value.Value, error) {
				assert.NotEqual(t, call.Context == "", call.Live == "")
				// A string that is not UTF-8 could be neither forwarded nor journaled.
				assert.True(t, utf8.ValidString(call.Context+"/"+call.Live+"/"+strings.Join(call.Path, "/")), "%q", call)
				for _, arg := range call.Args {
					assert.NoError(t, arg.Check())
				}
				return value.Null, nil
			}), true)
			e.gate = &outputGate{execution: e, storage: checkedStorage{t}}
			e.child = &child{pool: pool, process: &process{Conn: frame.NewConn(brokenChild{bytes.NewReader(said)}, 16<<10)}}
			defer e.child.Close()
			for next, err := e.child.read(); err == nil && e.receive(next) == nil; next, err = e.child.read() {
				synctest.Wait()
			}
			e.cancel(errEnded)
			end := e.wait()
			e.gate.finish()

			if end.Result != "" {
				assert.NoError(t, end.Result.Check())
				assert.LessOrEqual(t, len(end.Result), limits.Value)
			}
			if end.failure != nil {
				assert.NotContains(t, []errs.Code{errs.Forbidden, errs.Unauthenticated, errs.Internal}, end.failure.Code, "the child forged a refusal")
				assert.NoError(t, value.Value(end.failure.Err().JSON()).Check())
			}
			assert.LessOrEqual(t, len(end.Logs), limits.LogLines+2)
			for _, log := range end.Logs {
				assert.True(t, utf8.ValidString(log.Level+log.Message))
			}
		})
	})
}

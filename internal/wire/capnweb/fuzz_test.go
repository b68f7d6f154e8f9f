package capnweb

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

func FuzzAPeerForgesNothingAndLeavesNothingHeld(f *testing.F) {
	for _, c := range spellings {
		f.Add(call("echo", c.wire) + "\n" + `["pull",1]`)
	}
	for _, message := range breaches {
		f.Add(message)
	}
	f.Add(`["pipe"]` + "\n" + `["push",["request","http://a/",{"method":"PUT","body":["readable",1]}]]` + "\n" + `["stream",["pipeline",1,["close"],[]]]` + "\n" + `["pull",2]`)
	f.Add(`["pipe"]` + "\n" + call("keep", `["readable",1]`) + "\n" + `["stream",["pipeline",1,["write"],[["bytes","YQ"]]]]`)
	f.Add(`["push",[[{"a":["export",-1]}]]]` + "\n" + `["push",["remap",1,[],[["import",0]],[["pipeline",-1,["f"],[["pipeline",0,["a"]]]],["promise",-2]]]]`)
	f.Add(`["push",{"a":{"$itx":"live","id":"x"}}]` + "\n" + call("echo", `["pipeline",1,["a"]]`) + "\n" + call("echo", `["error","E","m",null,{"details":{"$itx":"live","id":"x"}}]`))
	f.Fuzz(func(t *testing.T, messages string) {
		inBubble(t, func(t *testing.T, e *end) {
			for message := range strings.Lines(messages) {
				if err := e.Receive([]byte(message)); err != nil {
					require.NotEqual(t, errs.Internal, errs.From(err).Code)
					break
				}
				synctest.Wait()
				for _, arg := range e.args {
					require.NoError(t, arg.Check())
					_, _ = arg.RewriteLive(func(l value.Live) (value.Value, error) {
						assert.Regexp(t, `^live\d+$`, l.ID, "the session did not lend it")
						return value.Null, nil
					})
				}
			}
			e.EndInput(ErrReleased)
			time.Sleep(2 * idleTime)
			e.Close(ErrReleased)
			e.Drain()
			synctest.Wait()
			for _, sent := range e.Take() {
				require.NoError(t, value.Value(sent).Check(), "%s", sent)
				require.NotContains(t, string(sent), "\n")
			}
			for _, id := range slices.Collect(maps.Keys(e.exports.byID)) {
				e.release(id)
			}
			synctest.Wait()
			assert.Zero(t, e.held.Load())
			assert.Zero(t, e.exports.stubs)
		})
	})
}

// A message that the peer cannot read would end its session, and not only the call.
func FuzzWhatIsSentCanBeReadAndDataComesBack(f *testing.F) {
	for _, c := range spellings {
		f.Add(c.value)
	}
	f.Add(` [ { "a" : {"$itx": "undefined"} } , [ ] , {"$itx":"live","id":"a.b"} ] `)
	f.Add(`{"$itx":"request","method":"PUT","url":"http://a/","headers":[["a","b"]],"body":"text"}`)
	f.Add(`{"$itx":"error","name":"E","details":` + strings.Repeat("[", limits.CapnWebDepth-1) + strings.Repeat("]", limits.CapnWebDepth-1) + "}")
	f.Add(strings.Repeat("[", limits.CapnWebDepth) + strings.Repeat("]", limits.CapnWebDepth))
	f.Fuzz(func(t *testing.T, text string) {
		if value.Value(text).Check() != nil {
			return
		}
		inBubble(t, func(t *testing.T, e *end) {
			through := func(v value.Value) (value.Value, error) {
				w := &encoder{session: e.Session, ctx: e.ctx, answering: true, out: []byte(`["push",`)}
				if w.value(v); w.err != nil {
					require.NotEqual(t, errs.Internal, errs.From(w.err).Code)
					return "", w.err
				}
				require.NotContains(t, string(w.out), "\n")
				peer := newEnd(t)
				for range w.pumps {
					peer.send(`["pipe"]`)
				}
				peer.send(string(w.out) + "]")
				return peer.exports.byID[peer.exports.lastPushed].value, nil
			}
			_, _ = through(value.Value(text))

			back, err := through(value.Escape(value.Value(text)))
			if err == nil {
				back, err = back.Plain()
			}
			if !errs.Is(err, errs.LimitExceeded) {
				require.NoError(t, err)
				require.Equal(t, parsed(t, text), parsed(t, string(back)))
			}
		})
	})
}

func parsed(t *testing.T, text string) (tree any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&tree), text)
	return tree
}

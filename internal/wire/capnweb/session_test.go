package capnweb

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// An end is a session whose peer is the test. Its main object echoes its first argument, and has "provision",
// which returns a disposable handle, and "wait", which never returns.
type end struct {
	*Session
	t *testing.T

	mu    sync.Mutex
	calls []string
	args  []value.Value
}

func inBubble(t *testing.T, test func(*testing.T, *end)) {
	synctest.Test(t, func(t *testing.T) { test(t, newEnd(t)) })
}

func newEnd(t *testing.T) *end {
	e := &end{t: t}
	var lastID atomic.Int64
	e.Session = NewSession(t.Context(), Config{
		Peer: "the peer", Main: "ctx_main",
		Lend: func(context.Context, Serve) value.Live { return value.Live{ID: fmt.Sprint("live", lastID.Add(1))} },
		Call: func(ctx context.Context, target Name, args []value.Value) (value.Value, error) {
			name := strings.Join(target.Path, ".")
			e.mu.Lock()
			e.calls, e.args = append(e.calls, name), args
			e.mu.Unlock()
			switch {
			case name == "provision":
				return value.Handle{Context: "ctx_main", Path: []string{"p"}, Disposable: true}.Value(), nil
			case name == "wait":
				<-ctx.Done()
			case len(args) > 0:
				return args[0], nil
			}
			return "", nil
		},
	})
	return e
}

// send gives the session messages, and returns what it has sent once it has come to rest.
func (e *end) send(messages ...string) (sent []string) {
	e.t.Helper()
	for _, message := range messages {
		require.NoError(e.t, e.Receive([]byte(message)))
	}
	synctest.Wait()
	for _, message := range e.Take() {
		sent = append(sent, string(message))
	}
	return sent
}

func call(name, args string) string { return `["push",["pipeline",0,["` + name + `"],[` + args + `]]]` }

var spellings = []struct{ wire, value, back string }{
	{wire: `9007199254740993`, value: `9007199254740993`, back: `["bigint","9007199254740993"]`},
	{wire: `[["\\","\"]","\\\"[",{"":-1e-3}]]`, value: `["\\","\"]","\\\"[",{"":-1e-3}]`},
	{wire: ` [ [ 1 , { "a" : null } ] ] `, value: `[1,{"a":null}]`, back: `[[1,{"a":null}]]`},
	{wire: `"\ud800 é"`, value: `"\ud800 é"`},
	{wire: `[[1,[[]],{"a":[["b"]]}]]`, value: `[1,[],{"a":["b"]}]`},
	{wire: `[[["undefined"],["nan"],["-inf"]]]`, value: `[{"$itx":"undefined"},{"$itx":"number","value":"NaN"},{"$itx":"number","value":"-Infinity"}]`},
	{wire: `{"a":["undefined"],"b":1,"c":["undefined"]}`, value: `{"b":1}`, back: `{"b":1}`},
	{wire: `["bigint","-12"]`, value: `{"$itx":"bigint","value":"-12"}`},
	{wire: `["date",1800000000123]`, value: `{"$itx":"date","value":"2027-01-15T08:00:00.123Z"}`},
	{wire: `["date",-8640000000000000]`, value: `{"$itx":"date","value":"-271821-04-20T00:00:00.000Z"}`},
	{wire: `["date",null]`, value: `{"$itx":"date","value":null}`},
	{wire: `["bytes","AAE"]`, value: `{"$itx":"bytes","base64":"AAE="}`},
	{wire: `{"$itx":"handle","a":[[1]]}`, value: `{"$itx":"object","entries":[["$itx","handle"],["a",[1]]]}`},
	{wire: `{"\u0024itx":"live"}`, value: `{"$itx":"object","entries":[["\u0024itx","live"]]}`},
	{wire: `["error","E","m",null,{"code":"X","details":{"a":[[1]]}}]`, value: `{"$itx":"error","name":"E","message":"m","code":"X","details":{"a":[1]}}`},
	{wire: `["url","itx:%7B%7D"]`, value: `"itx:%7B%7D"`, back: `"itx:%7B%7D"`},
	{wire: `["pipeline",0,["streams"]]`, value: `{"$itx":"handle","context":"ctx_main","path":["streams"]}`, back: `["export",-1]`},
	{
		wire:  `["response",["bytes","YQ"],{"status":201,"statusText":"","headers":[["a","b"]]}]`,
		value: `{"$itx":"response","status":201,"statusText":"","headers":[["a","b"]],"body":{"$itx":"bytes","base64":"YQ=="}}`,
	},
}

func TestValuesGoBothWays(t *testing.T) {
	for _, c := range spellings {
		inBubble(t, func(t *testing.T, e *end) {
			sent := e.send(call("echo", c.wire), `["pull",1]`)
			assert.Equal(t, []value.Value{value.Value(c.value)}, e.args)
			assert.Equal(t, []string{`["resolve",1,` + cmp.Or(c.back, c.wire) + "]"}, sent)
		})
	}
}

func TestAResponseCannotSmuggleATag(t *testing.T) {
	inBubble(t, func(t *testing.T, e *end) {
		e.send(call("echo", `["response",null,{"body":{"$itx":"live","id":"a.b"}}]`))
		assert.NotContains(t, e.args[0], "live")
		assert.Contains(t, e.send(call("echo", `["response",{"$itx":"live","id":"a.b"},{}]`), `["pull",2]`)[0], "BAD_REQUEST")
	})
}

var breaches = []string{
	``, `{}`, `[]`, `["nope"]`, `["push"]`, `["push",1]x`, `["push",[]]`, `["push",[1]]`, `["push",["nope"]]`, `["pull","1"]`, `["pull",1.5]`,
	`["push",["pipeline",9]]`, `["push",["import",-1]]`, `["push",["pipeline",0,[null]]]`, `["push",["readable",-1]]`, `["push",["promise",1]]`,
	`["push",["bytes","*"]]`, `["push",["remap",0,[],[],[]]]`, `["push",["remap",0,[],[],[["export",-1]]]]`, "[\"push\",\"\xff\"]", `["push",{"a":`,
}

func TestABreachEndsTheSession(t *testing.T) {
	for _, message := range breaches {
		assert.True(t, errs.Is(newEnd(t).Receive([]byte(message)), errs.BadRequest), message)
	}
}

func TestOnlyTheReleaseOfAStubDisposes(t *testing.T) {
	inBubble(t, func(t *testing.T, e *end) {
		assert.Equal(t, []string{`["resolve",1,["export",-1]]`}, e.send(call("provision", ""), `["pull",1]`))
		e.send(`["release",1,1]`, call("provision", ""), `["release",2,1]`)
		assert.NotContains(t, e.calls, "p.dispose")

		e.calls = nil
		e.send(`["release",-1,1]`, call("next", ""))
		assert.Equal(t, []string{"p.dispose", "next"}, e.calls)
		e.send(`["release",3,1]`)
		assert.Len(t, e.exports.byID, 1)
		assert.Zero(t, e.held.Load())
	})
}

func TestBriefCallbacksEndWithTheirCall(t *testing.T) {
	inBubble(t, func(t *testing.T, e *end) {
		assert.Empty(t, e.send(call("echo", `1,["export",-1]`)), "by default the callee may keep it")
		e.config.BriefCallbacks = true
		assert.Equal(t, []string{`["release",-2,1]`}, e.send(call("echo", `1,{"f":["export",-2]}`)))
		assert.Empty(t, e.send(call("wait", `["export",-3]`), call("provision", `["export",-4]`)))
		assert.Empty(t, e.send(`["pipe"]`, call("echo", `1,["readable",5]`)))
	})
}

func TestAnObjectOfFunctionsEndsWithItsPartsAndTheyWithIt(t *testing.T) {
	inBubble(t, func(t *testing.T, e *end) {
		adapt := func(object string) string {
			e.send(call("wait", object))
			one, err := e.AsOne(t.Context(), e.args[0])
			require.NoError(t, err)
			live, err := one.Live()
			require.NoError(t, err)
			return live.ID
		}
		e.Release(adapt(`{"a":["export",-1],"b":{"c":["export",-2]}}`))
		assert.Equal(t, []string{`["release",-1,1]`, `["release",-2,1]`}, e.send())

		one := adapt(`{"a":["export",-3],"b":["export",-4]}`)
		e.Release("live4")
		e.send()
		assert.NotNil(t, e.loan(one))
		e.Release("live5")
		e.send()
		assert.Empty(t, e.loans)

		adapt(`{"a":["export",-5]}`)
		e.Close(ErrReleased)
		assert.Empty(t, e.send(), "the end of the session releases nothing")
	})
}

func TestWritesKeepTheirOrderAndWaitForTheReader(t *testing.T) {
	inBubble(t, func(t *testing.T, e *end) {
		write := func(chunk string) string { return `["stream",["pipeline",1,["write"],[["bytes","` + chunk + `"]]]]` }
		assert.Empty(t, e.send(`["pipe"]`, call("keep", `["readable",1]`), write("YQ"), write("Yg")))
		chunk, err := e.apply(t.Context(), e.args[0], []string{"read"}, nil)
		require.NoError(t, err)
		assert.Equal(t, value.OfBytes([]byte("ab")), chunk)
		assert.ElementsMatch(t, []string{`["resolve",3,["undefined"]]`, `["resolve",4,["undefined"]]`}, e.send())

		e.send(write("Yw"))
		time.Sleep(idleTime)
		assert.Contains(t, e.send()[0], `["reject",5,`)
		assert.True(t, e.Idle())
	})
}

func TestABodyThatIsSaidToBeWholeIsWaitedFor(t *testing.T) {
	inBubble(t, func(t *testing.T, e *end) {
		e.send(`["pipe"]`, call("echo", `["request","http://a/",{"method":"PUT","headers":[["itx-whole","1"]],"body":["readable",1]}]`))
		time.Sleep(10 * requestWait)
		e.send(`["stream",["pipeline",1,["write"],[["bytes","YQ"]]]]`, `["stream",["pipeline",1,["close"],[]]]`)
		assert.Equal(t, []value.Value{value.Request{Method: "PUT", URL: "http://a/", Body: `"a"`}.Value()}, e.args)
	})
}

func TestAStreamThatIsDroppedDoesNotEndAsIfWhole(t *testing.T) {
	inBubble(t, func(t *testing.T, e *end) {
		e.send(`["pipe"]`, call("keep", `["readable",1]`), `["release",1,1]`)
		_, err := e.apply(t.Context(), e.args[0], []string{"read"}, nil)
		assert.ErrorContains(t, err, "before its end")
	})
}

func TestPastALimitOnlyTheCallFails(t *testing.T) {
	refused := func(t *testing.T, sent []string, word string) {
		t.Helper()
		require.NotEmpty(t, sent)
		assert.Contains(t, sent[len(sent)-1], "LIMIT_EXCEEDED")
		assert.Contains(t, sent[len(sent)-1], word)
	}
	inBubble(t, func(t *testing.T, e *end) {
		for id := range int64(maxExports - 1) {
			e.exports.byID[-1-id] = &export{}
		}
		refused(t, e.send(call("echo", "1"), `["pull",1]`), "dispose")
		assert.Equal(t, []string{`["resolve",2,2]`}, e.send(`["release",-1,1]`, `["release",1,1]`, call("echo", "2"), `["pull",2]`))
	})
	inBubble(t, func(t *testing.T, e *end) {
		for id := range maxLoans {
			e.loans[fmt.Sprint(id)] = nil
		}
		sent := e.send(call("echo", `["export",-1]`), `["pull",1]`)
		refused(t, sent, "functions")
		assert.Equal(t, `["release",-1,1]`, sent[0])
	})
	inBubble(t, func(t *testing.T, e *end) {
		e.held.Store(maxHeldBytes - goroutineBytes - 100)
		refused(t, e.send(call("wait", ""), call("echo", "1"), `["pull",2]`), "MiB")
	})
	inBubble(t, func(t *testing.T, e *end) {
		e.send(`["push","` + strings.Repeat("x", 1<<20) + `"]`)
		refused(t, e.send(`["push",[[`+strings.Repeat(`["pipeline",1],`, 40)+`0]]]`, `["pull",2]`), "32 MiB")
	})
	inBubble(t, func(t *testing.T, e *end) {
		e.send(`["push",[[` + strings.Repeat("0,", maxSteps) + `0]]]`)
		refused(t, e.send(`["push",["remap",1,[],[],[1]]]`, `["pull",2]`), "steps")
	})
}

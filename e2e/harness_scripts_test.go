package e2e

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// scriptTools are in scope in the scripts of eval and expect. code(call) is "OK" or the code of the call's error.
// says(call, words) is the same, with the error's message added if that lacks the words.
const scriptTools = `
	const failure = (call) => (async () => call())().then(() => ({ code: "OK", message: "" }), (error) => error);
	const code = async (call) => (await failure(call)).code;
	const says = async (call, words) => {
		const error = await failure(call);
		return error.message.includes(words) ? error.code : error.code + ": " + error.message;
	};`

// eval runs the body of a script.
func (c Caller) eval(t *testing.T, body string, vars ...Object) gjson.Result {
	t.Helper()
	return c.Run(t, "async (itx) => {"+scriptTools+"\n"+body+"\n}", vars...)
}

// expect runs the body of a script, and compares its result with JSON.
func (c Caller) expect(t *testing.T, body, want string, vars ...Object) {
	t.Helper()
	assert.JSONEq(t, want, c.eval(t, body, vars...).Raw)
}

// runInBackground is postInBackground for a script.
func (c Caller) runInBackground(ctx context.Context, code string, vars Object) <-chan Reply {
	return c.postInBackground(ctx, "/v1/contexts/"+c.Ref+":run", Object{"code": code, "vars": vars, "timeoutMs": waitLimit.Milliseconds()})
}

// enqueue queues a script, and returns the route of its run.
func (c Caller) enqueue(t *testing.T, code string) string {
	t.Helper()
	queued := c.Post(t, "/v1/contexts/"+c.Ref+":run", Object{"code": code, "enqueued": true, "timeoutMs": 600_000}).OK(t)
	return "/v1/contexts/" + c.Ref + "/runs/" + queued.Get("executionId").String()
}

func (c Caller) awaitRun(t *testing.T, route, state string) (run Reply) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		var err error
		run, err = c.Send(t.Context(), http.MethodGet, route, nil)
		require.NoError(collect, err)
		assert.Equal(collect, state, run.Get("state").String(), run.Body)
	})
	return run
}

// child returns the caller at the child with a name, which it makes if there is none.
func (c Caller) child(t *testing.T, name string) Caller {
	t.Helper()
	return c.At(c.Post(t, "/v1/contexts/"+c.Ref+":extend", Object{"name": name}).OK(t).Get("context.id").String())
}

// confinedChild makes a child with a name, and returns a token that is confined to it.
func (c Caller) confinedChild(t *testing.T, name string) Caller {
	t.Helper()
	return c.NewToken(t, Object{"context": c.child(t, name).Ref})
}

// derive returns the caller at the context that an expression makes, such as `itx.narrow({ allow: [] })`.
func (c Caller) derive(t *testing.T, expression string) Caller {
	t.Helper()
	return c.At(c.Run(t, "async (itx) => (await "+expression+".describe()).context").String())
}

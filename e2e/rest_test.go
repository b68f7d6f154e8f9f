package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
)

func TestRESTRefusesBadInputAndStoresNothing(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		stream := "/v1/streams/" + p.Slug + "/in"
		const good = `{"type": "t"}`
		after := func(event string) string { return `{"events": [` + good + `, ` + event + `]}` }
		for _, c := range []struct {
			path, body string
			code       errs.Code
			word       string
		}{
			{stream, `{"events": [` + good, errs.BadRequest, "malformed JSON"},
			{stream, after(good) + "{}", errs.BadRequest, "more text follows"},
			{stream, ``, errs.BadRequest, "events"},
			{stream, `[` + good + `]`, errs.BadRequest, "an object"},
			{stream, after(`{"type": "t", "payloda": 1}`), errs.BadRequest, "events[1].payloda"},
			{stream, after(`{"type": 7}`), errs.BadRequest, "events[1].type"},
			{stream, after(`{}`), errs.BadRequest, "events[1].type"},
			{stream, after(`{"type": "t", "offset": 1.5}`), errs.BadRequest, "events[1].offset"},
			{stream, after("{\"type\": \"caf\xe9\"}"), errs.BadRequest, "UTF-8"},
			{stream, after(`{"type": "t", "payload": ` + strings.Repeat("[", 600) + strings.Repeat("]", 600) + `}`), errs.LimitExceeded, "500"},
			{stream, after(`{"type": "t", "payload": "` + strings.Repeat("x", 1<<20) + `"}`), errs.LimitExceeded, "1 MiB"},
			{stream, after(`{"type": "events.iterate.com/x"}`), errs.Forbidden, "platform"},
			{stream, after(`{"type": "t", "offset": 9}`), errs.Conflict, "9"},
			{stream + "/../in", after(good), errs.BadRequest, ".."},
			{stream + "/%2e%2e/in", after(good), errs.BadRequest, ".."},
			{stream + "/a%00b", after(good), errs.BadRequest, "path"},
			{stream + "/%ff", after(good), errs.BadRequest, "UTF-8"},
			{"/v1/streams/no-such-project/in", after(good), errs.NotFound, "no-such-project"},
		} {
			reply := p.Post(t, c.path+":append", c.body).Fails(t, c.code, c.word)
			assert.Equal(t, "application/json", reply.Header.Get("Content-Type"))
		}
		p.As("").Post(t, stream+":append", after(good)).Fails(t, errs.Unauthenticated, "Bearer")
		p.As("itx_wrong").Post(t, stream+":append", after(good)).Fails(t, errs.Unauthenticated)
		p.Do(t, http.MethodPut, stream+":append", after(good)).Fails(t, errs.NotFound, "PUT", "/openapi.json")
		p.Get(t, stream+"?after=1").Fails(t, errs.BadRequest, "afterOffset")
		p.Get(t, stream+"?limit=ten").Fails(t, errs.BadRequest, "limit", "ten")
		p.Post(t, "/v1/contexts/"+p.ID+":invoke", `{"path": ["describe"], "args": {}}`).Fails(t, errs.BadRequest, "array")
		p.Post(t, "/v1/contexts/"+p.ID+":run", `{}`).Fails(t, errs.BadRequest, "code")

		huge, err := p.Send(bounded(t), http.MethodPost, stream+":append", strings.Repeat(" ", 32<<20+1), "Expect", "100-continue")
		require.NoError(t, err)
		huge.Fails(t, errs.LimitExceeded, "32 MiB")
		assert.JSONEq(t, `{"events": [], "headOffset": 0}`, p.Get(t, stream).OK(t).Body)
	})
}

func TestRESTReadsABodyAsEditorsSaveIt(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		const body = "{\n\"events\": [{\"type\": \"é\"}]\n}\n"
		for _, saved := range []string{"\uFEFF" + body, asWindowsSaves(t, body)} {
			assert.Equal(t, "é", p.Post(t, "/v1/streams/"+p.ID+"/saved:append", saved).OK(t).Get("events.0.type").String())
		}
	})
}

func TestRESTDescribesItself(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		anyone := p.As("")
		assert.Contains(t, anyone.Get(t, "/").OK(t).Body, "/openapi.json")
		assert.Contains(t, anyone.Get(t, "/openapi.json").OK(t).Get("paths").Map(), "/v1/contexts/{ref}:run")
	})
}

package e2e

import (
	"bufio"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/errs"
)

// A sentEvent is a server-sent event that has data.
type sentEvent struct{ id, name, data string }

// sentEvents opens a stream of server-sent events. The channel closes when that ends.
func (c Caller) sentEvents(t *testing.T, path string, headers ...string) <-chan sentEvent {
	t.Helper()
	response, err := c.Open(bounded(t), http.MethodGet, path, nil, append(headers, "Accept", "text/event-stream")...)
	require.NoError(t, err)
	require.Equal(t, "text/event-stream", response.Header.Get("Content-Type"))
	events := make(chan sentEvent, 100)
	go func() {
		defer close(events)
		defer response.Body.Close() //nolint:errcheck // It is only read.
		var event sentEvent
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			switch field, text, _ := strings.Cut(lines.Text(), ": "); field {
			case "id":
				event.id = text
			case "event":
				event.name = text
			case "data":
				event.data += text + "\n"
			case "":
				if event.data != "" {
					events <- event
				}
				event = sentEvent{}
			}
		}
	}()
	return events
}

func TestSSEIsHistoryThenNewsAndResumes(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		stream := "/v1/streams/" + p.ID + "/news"
		p.Post(t, stream+":append", "{\"events\": [{\"type\": \"a\", \"payload\": {\r\n\r\n\"n\": 9007199254740993}}, {\"type\": \"b\"}]}").OK(t)
		all := p.Via(1).sentEvents(t, stream)
		resumed := p.sentEvents(t, stream+"?afterOffset=0", "Last-Event-ID", "1")
		fresh := p.sentEvents(t, stream+"?fromNow=true&eventTypes=d&eventTypes=ping")
		p.Post(t, stream+":append", `{"events": [{"type": "c"}, {"type": "d"}]}`).OK(t)

		first := receive(t, all)
		assert.Equal(t, "1", first.id)
		assert.Equal(t, "9007199254740993", gjson.Get(first.data, "payload.n").Raw)
		for _, id := range []string{"2", "3", "4"} {
			assert.Equal(t, id, receive(t, all).id)
			assert.Equal(t, id, receive(t, resumed).id)
		}
		assert.Equal(t, "4", receive(t, fresh).id)

		p.Post(t, stream+":signal", `{"type": "ping", "payload": 1}`).OK(t)
		signal := receive(t, all)
		assert.Equal(t, []string{"", "signal", "ping"}, []string{signal.id, signal.name, gjson.Get(signal.data, "type").String()})

		refused, err := p.Send(bounded(t), http.MethodGet, stream, nil, "Accept", "text/event-stream", "Last-Event-ID", "soon")
		require.NoError(t, err)
		refused.Fails(t, errs.BadRequest, "Last-Event-ID")
		refused, err = p.As("").Send(bounded(t), http.MethodGet, stream, nil, "Accept", "text/event-stream")
		require.NoError(t, err)
		refused.Fails(t, errs.Unauthenticated)
	})
}

func TestSSEEndsWithItsToken(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		made := p.Post(t, "/v1/contexts/"+p.ID+"/tokens", Object{}).OK(t)
		events := p.As(made.Get("token").String()).sentEvents(t, "/v1/streams/"+p.ID+"/quiet")
		p.Do(t, http.MethodDelete, "/v1/contexts/"+p.ID+"/tokens/"+made.Get("id").String(), nil).OK(t)
		last := receive(t, events)
		assert.Equal(t, []string{"error", "UNAUTHENTICATED"}, []string{last.name, gjson.Get(last.data, "code").String()})
		assert.Zero(t, receive(t, events))
	})
}

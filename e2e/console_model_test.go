package e2e

import (
	"net/http"
	"regexp"

	"github.com/itx/itx/internal/testing/fakemodel"
)

// lastOrder finds the last order in a message, which may be several that were joined.
var lastOrder = regexp.MustCompile(`(?s)^(?:.*\n)?(say:|stall:|fail:|cut:|run:|\[Your reply was cut off)(.*)`)

// consoleModel is the model of the browser tests. It says what follows "say:", starts to say what follows "stall:"
// and never ends, has its reply to "cut:" cut off once, refuses "fail:", and otherwise obeys.
func consoleModel(r fakemodel.Request) fakemodel.Reply {
	order := lastOrder.FindStringSubmatch(r.Last().Text)
	if order == nil {
		return obey(r)
	}
	switch verb, text := order[1], order[2]; verb {
	case "say:":
		return fakemodel.Reply{Text: text}
	case "stall:":
		return fakemodel.Reply{Text: "So far, so good\n\n" + text, Before: func() { <-r.Context.Done() }}
	case "fail:":
		return fakemodel.Reply{Status: http.StatusBadRequest, Text: "the model has retired"}
	case "cut:":
		return fakemodel.Reply{Text: "**Half of ", Finish: fakemodel.Length}
	case "[Your reply was cut off":
		return fakemodel.Reply{Text: "a sentence**"}
	}
	return obey(r)
}

package agents

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// What an agent may be waiting for.
const (
	userInput     = "user_input"
	externalEvent = "external_event"
	timer         = "timer"
)

// The limits of a summary's texts, in characters.
const (
	maxTitle       = 120
	maxActivity    = 240
	maxDescription = 600
)

// A summaryUpdate is the payload of `agent/summary-updated`. A text that is absent stays, and null clears it.
type summaryUpdate struct {
	Title       value.Value `json:"title"`
	Description value.Value `json:"description"`
	Activity    value.Value `json:"activity"`
	WaitingFor  value.Value `json:"waitingFor"`
	Pinned      value.Value `json:"pinned"`
	// ClearThrough limits the clearing of WaitingFor to a wait that began at or before this offset.
	ClearThrough *int64 `json:"clearWaitingForThroughOffset"`
}

func parseSummary(payload string) (u summaryUpdate, _ error) {
	const fields = "title, description, activity, waitingFor and pinned"
	if err := value.Value(payload).Decode(&u); err != nil {
		return u, errs.BadRequest.Errorf("%v; a summary is an object with some of %s", err, fields)
	}
	for _, f := range []struct {
		name  string
		text  value.Value
		limit int
	}{{"title", u.Title, maxTitle}, {"description", u.Description, maxDescription}, {"activity", u.Activity, maxActivity}} {
		if f.text != "" && f.text != value.Null && !f.text.IsString() {
			return u, errs.BadRequest.Errorf("the summary's %s must be a string, or null to clear it", f.name)
		}
		if length := utf8.RuneCountInString(textOf(f.text, "")); length > f.limit {
			return u, errs.BadRequest.Errorf("the summary's %s has %d characters, and the limit is %d", f.name, length, f.limit)
		}
	}
	switch {
	case u == summaryUpdate{}:
		return u, errs.BadRequest.Errorf("the summary update is empty; give some of %s", fields)
	case u.WaitingFor != "" && u.WaitingFor != value.Null && !slices.Contains([]string{userInput, externalEvent, timer}, textOf(u.WaitingFor, "")):
		return u, errs.BadRequest.Errorf("the summary's waitingFor must be %q, %q, %q or null", userInput, externalEvent, timer)
	case u.Pinned != "" && u.Pinned != "true" && u.Pinned != "false":
		return u, errs.BadRequest.Errorf("the summary's pinned must be true or false")
	case u.ClearThrough != nil && (u.WaitingFor != value.Null || *u.ClearThrough < 1):
		return u, errs.BadRequest.Errorf("clearWaitingForThroughOffset must be an offset, and goes with waitingFor: null")
	}
	return u, nil
}

// textOf returns a field after an update that gives it v.
func textOf(v value.Value, before string) (after string) {
	if v == "" {
		return before
	}
	_ = v.Decode(&after) // What is not a string is no text.
	return after
}

// apply returns a summary after an update at an offset of the agent's stream, and the offset at which its wait
// began. The agent and the collection both reduce by it.
func (u summaryUpdate) apply(before *agentsv1.Summary, waitingSince, offset int64) (*agentsv1.Summary, int64) {
	after := proto.CloneOf(before)
	after.Title, after.Description, after.Activity = textOf(u.Title, after.GetTitle()), textOf(u.Description, after.GetDescription()), textOf(u.Activity, after.GetActivity())
	if u.Pinned != "" {
		after.Pinned = u.Pinned == "true"
	}
	if u.WaitingFor == "" || u.ClearThrough != nil && waitingSince > *u.ClearThrough {
		return after, waitingSince
	}
	if after.WaitingFor = textOf(u.WaitingFor, ""); after.GetWaitingFor() == "" {
		offset = 0
	}
	return after, offset
}

func waitFor(what string) *streamsv1.EventInput {
	return &streamsv1.EventInput{Type: summaryUpdated, Payload: fmt.Sprintf(`{"waitingFor":%q}`, what)}
}

// clearWait returns the event that ends a wait that began at or before an offset, if there is one.
func clearWait(state *agentsv1.AgentState, through int64) []*streamsv1.EventInput {
	if since := state.GetWaitingForSinceOffset(); since == 0 || since > through {
		return nil
	}
	return []*streamsv1.EventInput{{Type: summaryUpdated, Payload: fmt.Sprintf(`{"waitingFor":null,"clearWaitingForThroughOffset":%d}`, through)}}
}

package journal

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
	UserInput     = "user_input"
	ExternalEvent = "external_event"
	Timer         = "timer"
)

// The limits of a summary's texts, in characters.
const (
	maxTitle       = 120
	maxActivity    = 240
	maxDescription = 600
)

// A SummaryUpdate is the payload of `agent/summary-updated`. A text that is absent stays, and null clears it.
type SummaryUpdate struct {
	Title       value.Value `json:"title"`
	Description value.Value `json:"description"`
	Activity    value.Value `json:"activity"`
	WaitingFor  value.Value `json:"waitingFor"`
	Pinned      value.Value `json:"pinned"`
	// Approvals replaces the list. Only the platform sets it.
	Approvals *[]string `json:"approvals"`
	// ClearThrough limits the clearing of WaitingFor to a wait that began at or before this offset.
	ClearThrough *int64 `json:"clearWaitingForThroughOffset"`
}

// ParseSummary reads and checks the payload of a [SummaryUpdated].
func ParseSummary(payload string) (u SummaryUpdate, _ error) {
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
	case u == SummaryUpdate{}:
		return u, errs.BadRequest.Errorf("the summary update is empty; give some of %s", fields)
	case u.WaitingFor != "" && u.WaitingFor != value.Null && !slices.Contains([]string{UserInput, ExternalEvent, Timer}, textOf(u.WaitingFor, "")):
		return u, errs.BadRequest.Errorf("the summary's waitingFor must be %q, %q, %q or null", UserInput, ExternalEvent, Timer)
	case u.Pinned != "" && u.Pinned != "true" && u.Pinned != "false":
		return u, errs.BadRequest.Errorf("the summary's pinned must be true or false")
	case u.ClearThrough != nil && (u.WaitingFor != value.Null || *u.ClearThrough < 1):
		return u, errs.BadRequest.Errorf("clearWaitingForThroughOffset must be an offset, and goes with waitingFor: null")
	}
	return u, nil
}

// textOf returns the new text of a field, given its value in an update.
func textOf(v value.Value, before string) (after string) {
	if v == "" {
		return before
	}
	_ = v.Decode(&after) // Null clears the text.
	return after
}

// Apply returns a summary after an update at an offset of the agent's stream, and the offset at which its wait
// began. The agent's reducer and the collection's both use it, so they agree.
func (u SummaryUpdate) Apply(before *agentsv1.Summary, waitingSince, offset int64) (*agentsv1.Summary, int64) {
	after := proto.CloneOf(before)
	after.Title, after.Description, after.Activity = textOf(u.Title, after.GetTitle()), textOf(u.Description, after.GetDescription()), textOf(u.Activity, after.GetActivity())
	if u.Approvals != nil {
		after.Approvals = *u.Approvals
	}
	if u.Pinned != "" {
		after.Pinned = u.Pinned == "true"
	}
	if u.WaitingFor == "" || u.ClearThrough != nil && waitingSince > *u.ClearThrough {
		return after, waitingSince
	}
	after.WaitingFor = textOf(u.WaitingFor, "")
	if after.GetWaitingFor() == "" {
		offset = 0
	}
	return after, offset
}

// WaitFor returns the event that shows in the summary what the agent waits for.
func WaitFor(what string) *streamsv1.EventInput {
	return &streamsv1.EventInput{Type: SummaryUpdated, Payload: fmt.Sprintf(`{"waitingFor":%q}`, what)}
}

// ShowApprovals returns the event that shows in the summary the approvals that some runs wait for, unless it does already.
func ShowApprovals(state *agentsv1.AgentState, runs []*agentsv1.WaitingRun) []*streamsv1.EventInput {
	ids := []string{}
	for _, run := range runs {
		ids = append(ids, run.GetApprovals()...)
	}
	if slices.Equal(ids, state.GetSummary().GetApprovals()) {
		return nil
	}
	return []*streamsv1.EventInput{{Type: SummaryUpdated, Payload: fmt.Sprintf(`{"approvals":%s}`, value.Of(ids))}}
}

// ClearWait returns the event that ends a wait that began at or before an offset, if there is one.
func ClearWait(state *agentsv1.AgentState, through int64) []*streamsv1.EventInput {
	if since := state.GetWaitingForSinceOffset(); since == 0 || since > through {
		return nil
	}
	return []*streamsv1.EventInput{{Type: SummaryUpdated, Payload: fmt.Sprintf(`{"waitingFor":null,"clearWaitingForThroughOffset":%d}`, through)}}
}

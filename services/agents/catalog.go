package agents

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

const (
	collectionCreated = processor.TypePrefix + "agent-collection/created"
	agentDeleted      = processor.TypePrefix + "agent-collection/agent-deleted"
	catalogVersion    = 2
)

// checkFact returns an error if an agent's fact breaks the data model, given whether its agent has a row.
func checkFact(fact *streamsv1.Event, exists bool) error {
	from := fact.GetSource().GetCopiedFrom()
	switch {
	case !agentpath.Is(from.GetPath()):
		return errs.BadRequest.Errorf("the fact %q has no provenance in an agent's stream", fact.GetType())
	case fact.GetType() == created && exists:
		return errs.Conflict.Errorf("a second creation of the agent %q, at its offset %d", from.GetPath(), from.GetOffset())
	case fact.GetType() == created:
		return nil
	case !exists:
		return errs.Conflict.Errorf("a summary of the agent %q before its creation, at its offset %d", from.GetPath(), from.GetOffset())
	}
	_, err := parseSummary(fact.GetPayload())
	return err
}

// reduceCatalog folds the collection's stream. An agent's identity and times come from each fact's provenance.
// A fact that breaks the data model is an error, and changes nothing.
func reduceCatalog(state *agentsv1.AgentDatabase, e *streamsv1.Event) error {
	switch e.GetType() {
	case collectionCreated:
		state.Created = true
	case agentDeleted:
		path := subjectOf(e)
		delete(state.GetAgents(), path)
		delete(state.GetWaitingForSinceOffsets(), path)
		delete(state.GetReceivedOffsets(), path)
	case created, summaryUpdated:
		return reduceFact(state, e)
	}
	return nil
}

// subjectOf returns the path of the agent that an event of the collection's stream is about.
func subjectOf(e *streamsv1.Event) string {
	if e.GetType() == agentDeleted {
		return processor.Payload[agentsv1.AgentDeleted](e).GetPath()
	}
	return e.GetSource().GetCopiedFrom().GetPath()
}

func reduceFact(state *agentsv1.AgentDatabase, e *streamsv1.Event) error {
	from := e.GetSource().GetCopiedFrom()
	path, at := from.GetPath(), from.GetCreatedAt()
	before := state.GetAgents()[path]
	if err := checkFact(e, before != nil); err != nil {
		return err
	}
	row := &agentsv1.AgentCatalogRecord{Path: path, Summary: new(agentsv1.Summary), Timestamps: &agentsv1.AgentCatalogRecord_Timestamps{CreatedAt: at, LastWorkAt: at}}
	var since int64
	if before != nil {
		update, _ := parseSummary(e.GetPayload()) // It has been checked.
		row.Summary, since = update.apply(before.GetSummary(), state.GetWaitingForSinceOffsets()[path], from.GetOffset())
		row.Timestamps = proto.CloneOf(before.GetTimestamps())
		if update.ClearThrough == nil || !proto.Equal(row.GetSummary(), before.GetSummary()) {
			row.Timestamps.SummaryUpdatedAt = at
		}
		if update.Activity != "" {
			row.Timestamps.ActivityUpdatedAt, row.Timestamps.LastWorkAt = at, at
		}
	}
	set(&state.Agents, path, row)
	set(&state.WaitingForSinceOffsets, path, since)
	set(&state.ReceivedOffsets, path, from.GetOffset())
	return nil
}

// set sets a key of a map that may be nil, or for the zero value deletes it.
func set[V comparable](m *map[string]V, key string, v V) {
	switch {
	case v == *new(V):
		delete(*m, key)
	case *m == nil:
		*m = map[string]V{key: v}
	default:
		(*m)[key] = v
	}
}

// A catalogView is a copy of the part of the collection's state that a caller reaches.
type catalogView struct {
	created bool
	rows    map[string]*agentsv1.AgentCatalogRecord
	since   map[string]int64
}

func viewOf(state *agentsv1.AgentDatabase, reaches func(path string) bool) catalogView {
	v := catalogView{created: state.GetCreated(), rows: map[string]*agentsv1.AgentCatalogRecord{}, since: map[string]int64{}}
	for path, row := range state.GetAgents() {
		if reaches(path) {
			v.rows[path] = row
			set(&v.since, path, state.GetWaitingForSinceOffsets()[path])
		}
	}
	return v
}

// json returns the view as an AgentDatabase.
func (v catalogView) json() string {
	text := []byte(`{"birthCertificate":null,"agents":{`)
	if v.created {
		text = []byte(`{"birthCertificate":{},"agents":{`)
	}
	for i, path := range slices.Sorted(maps.Keys(v.rows)) {
		if i > 0 {
			text = append(text, ',')
		}
		text = apijson.Codec{}.Append(append(append(text, value.Of(path)...), ':'), v.rows[path])
	}
	return string(text) + `},"waitingForSinceOffsets":` + string(value.Of(v.since)) + "}"
}

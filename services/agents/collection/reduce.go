package collection

import (
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/journal"
)

const (
	collectionCreated = processor.TypePrefix + "agent-collection/created"
	agentDeleted      = processor.TypePrefix + "agent-collection/agent-deleted"
	catalogVersion    = 2
)

// checkFact returns an error if a fact is invalid, given whether its agent has a row.
func checkFact(fact *streamsv1.Event, exists bool) error {
	from := fact.GetSource().GetCopiedFrom()
	switch {
	case !agentpath.Is(from.GetPath()):
		return errs.BadRequest.Errorf("the fact %q has no provenance in an agent's stream", fact.GetType())
	case fact.GetType() == journal.Created && exists:
		return errs.Conflict.Errorf("a second creation of the agent %q, at its offset %d", from.GetPath(), from.GetOffset())
	case fact.GetType() == journal.Created:
		return nil
	case !exists:
		return errs.Conflict.Errorf("a summary of the agent %q before its creation, at its offset %d", from.GetPath(), from.GetOffset())
	}
	_, err := journal.ParseSummary(fact.GetPayload())
	return err
}

// reduce folds the collection's stream. An agent's identity and times come from each fact's provenance.
// An invalid fact is an error, and changes nothing.
func reduce(state *agentsv1.AgentDatabase, e *streamsv1.Event) error {
	switch e.GetType() {
	case collectionCreated:
		state.Created = true
	case agentDeleted:
		path := processor.Payload[agentsv1.AgentDeleted](e).GetPath()
		delete(state.GetAgents(), path)
		delete(state.GetWaitingForSinceOffsets(), path)
		delete(state.GetReceivedOffsets(), path)
	case journal.Created, journal.SummaryUpdated:
		return reduceFact(state, e)
	}
	return nil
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
		update, _ := journal.ParseSummary(e.GetPayload()) // It has been checked.
		row.Summary, since = update.Apply(before.GetSummary(), state.GetWaitingForSinceOffsets()[path], from.GetOffset())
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

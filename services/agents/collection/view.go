package collection

import (
	"maps"
	"slices"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/value"
)

// A view is a copy of the part of the collection's state that a caller reaches.
type view struct {
	created bool
	rows    map[string]*agentsv1.AgentCatalogRecord
	since   map[string]int64
}

// viewOf returns a view of a fold, and the offset that it is up to.
func viewOf(fold *processor.Fold[*agentsv1.AgentDatabase], reaches func(path string) bool) (v view, offset int64) {
	offset = fold.View(func(state *agentsv1.AgentDatabase) {
		v = view{created: state.GetCreated(), since: map[string]int64{}}
		for path, row := range state.GetAgents() {
			if reaches(path) {
				set(&v.rows, path, row)
				set(&v.since, path, state.GetWaitingForSinceOffsets()[path])
			}
		}
	})
	return v, offset
}

// json returns the view as an AgentDatabase.
func (v view) json() string {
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

// An operation is a step of a JSON Patch.
type operation struct {
	Op    string      `json:"op"`
	Path  string      `json:"path"`
	Value value.Value `json:"value,omitzero"`
}

// subjectsOf returns the paths of the agents that some events are about.
func subjectsOf(events []*streamsv1.Event) (paths []string) {
	for _, e := range events {
		path := e.GetSource().GetCopiedFrom().GetPath()
		if e.GetType() == agentDeleted {
			deleted, _ := processor.Decode[agentsv1.AgentDeleted](e) // The fold reports a damaged event.
			path = deleted.GetPath()
		}
		paths = append(paths, path)
	}
	return paths
}

// patch brings the view up to date for the agents at some paths, and returns what changed.
func (v *view) patch(state *agentsv1.AgentDatabase, paths []string, reaches func(string) bool) (patch []operation) {
	if !v.created && state.GetCreated() {
		v.created, patch = true, append(patch, operation{"add", "/birthCertificate", "{}"})
	}
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	for _, path := range paths {
		row, since, key := state.GetAgents()[path], state.GetWaitingForSinceOffsets()[path], escape.Replace(path)
		if row == v.rows[path] || !reaches(path) {
			continue
		}
		if row == nil {
			patch = append(patch, operation{Op: "remove", Path: "/agents/" + key})
		} else {
			patch = append(patch, operation{"add", "/agents/" + key, value.Value(apijson.Marshal(row))})
		}
		switch since {
		case v.since[path]:
		case 0:
			patch = append(patch, operation{Op: "remove", Path: "/waitingForSinceOffsets/" + key})
		default:
			patch = append(patch, operation{"add", "/waitingForSinceOffsets/" + key, value.Of(since)})
		}
		set(&v.rows, path, row)
		set(&v.since, path, since)
	}
	return patch
}

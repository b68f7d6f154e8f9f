package repos

import (
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
)

// The types of the events in a repo's journal.
const (
	repoCreated   = processor.TypePrefix + "repo/created"
	repoUpdated   = processor.TypePrefix + "repo/updated"
	repoDeleted   = processor.TypePrefix + "repo/deleted"
	repoPruned    = processor.TypePrefix + "repo/pruned"
	objectsStored = processor.TypePrefix + "repo/objects-stored"
)

var repoProcessor = processor.Processor[*registryv1.RepoState]{Name: "repo", Version: 2, Reduce: reduce}

func reduce(state *registryv1.RepoState, event *streamsv1.Event) {
	switch event.GetType() {
	case repoCreated:
		state.Created = processor.Payload[registryv1.RepoCreated](event)
	case repoDeleted:
		state.Reset()
	case objectsStored:
		state.StoredBytes += processor.Payload[registryv1.ObjectsStored](event).GetAddedBytes()
	case repoPruned:
		state.StoredBytes -= processor.Payload[registryv1.RepoPruned](event).GetFreedBytes()
	case repoUpdated:
		updated := processor.Payload[registryv1.RepoUpdated](event)
		if state.Refs == nil {
			state.Refs = map[string]string{}
		}
		for _, update := range updated.GetUpdates() {
			state.Refs[update.GetRef()] = update.GetAfter()
			if update.GetAfter() == "" {
				delete(state.Refs, update.GetRef())
			}
		}
		state.Head, state.Lent = updated.GetHead(), state.GetLent() || updated.GetLent()
		state.StoredBytes += updated.GetAddedBytes()
	}
}

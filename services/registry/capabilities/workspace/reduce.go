package workspace

import (
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
)

// The types of the events in a workspace's journal. All but the last have a WorkspaceChanged.
const (
	fileWritten   = processor.TypePrefix + "workspace/file-written"
	fileDeleted   = processor.TypePrefix + "workspace/file-deleted"
	gitCloned     = processor.TypePrefix + "workspace/git-cloned"
	gitPulled     = processor.TypePrefix + "workspace/git-pulled"
	gitAdded      = processor.TypePrefix + "workspace/git-added"
	gitCommitted  = processor.TypePrefix + "workspace/git-committed"
	gitPushed     = processor.TypePrefix + "workspace/git-pushed"
	objectsStored = processor.TypePrefix + "workspace/objects-stored"
)

var workspaceProcessor = processor.Processor[*registryv1.WorkspaceState]{Name: "workspace", Version: 1, Reduce: reduce}

func reduce(state *registryv1.WorkspaceState, event *streamsv1.Event) {
	if state.Checkouts == nil {
		state.Checkouts = map[string]*registryv1.Checkout{}
	}
	if state.ObjectBytes == nil {
		state.ObjectBytes = map[string]int64{}
	}
	switch event.GetType() {
	case objectsStored:
		stored := processor.Payload[registryv1.ObjectsStored](event)
		state.ObjectBytes[stored.GetDir()] += stored.GetAddedBytes()
	case fileWritten, fileDeleted, gitCloned, gitPulled, gitAdded, gitCommitted, gitPushed:
		changed := processor.Payload[registryv1.WorkspaceChanged](event)
		state.Files += changed.GetFiles()
		state.FileBytes += changed.GetFileBytes()
		if checkout := changed.GetCheckout(); checkout != nil {
			state.Checkouts[checkout.GetDir()] = checkout
			state.ObjectBytes[checkout.GetDir()] += changed.GetAddedBytes()
		}
		for _, dir := range changed.GetDropped() {
			delete(state.Checkouts, dir)
			delete(state.ObjectBytes, dir)
		}
	}
}

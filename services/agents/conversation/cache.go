package conversation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/services/agents/agent"
)

// maxIdle is how many conversations stay in memory with no one reading them.
const maxIdle = 512

var reducedTypes = slices.Sorted(maps.Keys(reducers))

// A cache keeps the transcripts of agents, by the id of their context. A new agent at the same path has another.
type cache struct {
	journal       streamsv1.JournalServiceClient
	conversations *resident.Cache[string, conversation]
}

// A conversation is a transcript, and how far it has read its journal.
type conversation struct {
	mu sync.Mutex
	*transcript
	offset int64
	bytes  int
	// unfinished has, by the id of a token, the reply that was under way when it last read. The reply may end
	// between a page's reading of the messages and its asking for the rest, and the page must still get it.
	unfinished map[string]*message
}

// setUnfinished records the reply that a token has yet to get the end of, which may be nil.
func (c *conversation) setUnfinished(token string, reply *message) {
	if reply == nil {
		delete(c.unfinished, token)
	} else {
		c.unfinished[token] = reply
	}
}

// toFollow returns the reply with an id, or for "" the one that a token has yet to get, or nil.
func (c *conversation) toFollow(token, id string) *message {
	reply := c.byID[id]
	if id == "" {
		reply = cmp.Or(c.unfinished[token], c.underWay())
	}
	c.setUnfinished(token, reply)
	return reply
}

func (c cache) get(ctx context.Context, a *agent.Agent) (*conversation, error) {
	return c.conversations.Get(ctx, a.Scope().GetContext(), func() (*conversation, error) {
		return &conversation{transcript: newTranscript(), unfinished: map[string]*message{}}, nil
	})
}

// catchUp reads an agent's journal up to an offset, at least. The caller holds the conversation's mutex.
func (c cache) catchUp(ctx context.Context, a *agent.Agent, conv *conversation, offset int64) error {
	for conv.offset < offset {
		page, err := c.journal.ReadEvents(ctx, &streamsv1.ReadEventsRequest{Namespace: a.Project, Path: a.Path, AfterOffset: conv.offset, EventTypes: reducedTypes})
		if err != nil {
			return err
		}
		if len(page.GetEvents()) == 0 {
			conv.offset = offset
		}
		for _, e := range page.GetEvents() {
			if err := conv.add(e); err != nil {
				return err
			}
			conv.offset, conv.bytes = e.GetOffset(), conv.bytes+len(e.GetPayload())
		}
		c.conversations.Weigh(a.Scope().GetContext(), conv.bytes)
	}
	return nil
}

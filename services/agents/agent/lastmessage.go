package agent

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/services/agents/journal"
)

// lastMessagePrefix and an agent's path are the key of the record that has the time of its last message. The record
// is committed with the message. A fact for the catalog would cost each message a delivery and a second commit.
const lastMessagePrefix = "agent-last-message"

func isMessage(e *streamsv1.EventInput) bool {
	return e.GetType() == journal.MessageReceived || e.GetType() == journal.MessageSent
}

func lastMessage(path string) *streamsv1.Record {
	return processor.Record(lastMessagePrefix+path, &agentsv1.LastMessage{Path: path, At: timestamppb.Now()})
}

// LastMessages returns when each of a project's agents last received or sent a message. It loads no agent.
func (s *Set) LastMessages(ctx context.Context, project string) (all []*agentsv1.LastMessage, _ error) {
	for record, err := range (bulk.Reader{Journal: s.config.Journal, Namespace: project}).Scan(ctx, lastMessagePrefix+"/") {
		if err != nil {
			return nil, err
		}
		last := new(agentsv1.LastMessage)
		if err := proto.Unmarshal(record.GetValue(), last); err != nil {
			return nil, err
		}
		all = append(all, last)
	}
	return all, nil
}

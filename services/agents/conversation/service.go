// Package conversation serves an agent's conversation to the holder of a chat token. The conversation is a
// projection of the agent's journal, so a client can only add a user's message to it. The text of a reply that
// is under way comes from the agent's draft.
package conversation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
)

const (
	maxIDBytes = 128
	// maxInlineBytes bounds the files whose data is in a page of messages.
	maxInlineBytes = 4 << 20
	// maxWait is how long a read waits for a change. It is within the time that proxies allow a quiet request.
	maxWait = 25 * time.Second
	// sendEvery is the least time between two responses about a reply.
	sendEvery = 15 * time.Millisecond
)

var errNoChange = errors.New("the conversation has not changed")

// A Service implements [agentsv1.ConversationServiceServer]. The proto has the contract of each method.
type Service struct {
	agentsv1.UnsafeConversationServiceServer
	visits *visits
}

// New returns the service. conn reaches the registry and streams.
func New(agents *agent.Set, conn grpc.ClientConnInterface) *Service {
	transcripts := cache{streamsv1.NewJournalServiceClient(conn), resident.NewCache[string, conversation](maxIdle)}
	return &Service{visits: newVisits(agents, registryv1.NewKeyringServiceClient(conn), transcripts)}
}

// RPC returns the service, whose requests go to the holder of their token's project.
func (s *Service) RPC(shards *shard.Holder) rpc.Service {
	route := func(_ context.Context, request proto.Message) (string, error) {
		project, _, _ := ident.ParseToken(request.(interface{ GetCaller() *agentsv1.ChatCaller }).GetCaller().GetToken())
		return project, nil // Any replica can refuse what is not a token.
	}
	return rpc.Service{Desc: &agentsv1.ConversationService_ServiceDesc, Impl: s, Internal: true, Route: route, Shards: shards}
}

// SendChat implements [agentsv1.ConversationServiceServer].
func (s *Service) SendChat(ctx context.Context, request *agentsv1.SendChatRequest) (*agentsv1.SendChatResponse, error) {
	response, id := new(agentsv1.SendChatResponse), cmp.Or(request.GetId(), ident.New("msg_"))
	return response, s.visits.run(ctx, request.GetCaller(), true, func(ctx context.Context, v visit) error {
		if len(id) > maxIDBytes || strings.HasPrefix(id, replyPrefix) {
			return errs.BadRequest.Errorf("a message's id may have %d bytes, and may not begin with %q", maxIDBytes, replyPrefix)
		}
		files, err := v.withFiles(ctx, request.GetAttachments(), request.GetFileIds())
		if err != nil {
			return err
		}
		if err := cmp.Or(agent.CheckMessage(request.GetText(), files), v.agent.CheckSource(ctx)); err != nil {
			return err
		}
		given := &agentsv1.MessageReceived{Kind: journal.FromUser, Text: request.GetText(), ChatId: id}
		offset, err := v.agent.Receive(ctx, given, "itx:chat:"+id, files...)
		if err != nil {
			return err
		}
		return v.read(ctx, offset, func(c *conversation) error {
			stored := c.byID[id]
			if stored == nil || !stored.repeats(given) {
				return errs.Conflict.Errorf("another message has the id %q; a message cannot be changed, so send a new one", id)
			}
			response.Reply = stored.reply.id
			return nil
		})
	})
}

// ReadChat implements [agentsv1.ConversationServiceServer].
func (s *Service) ReadChat(ctx context.Context, request *agentsv1.ReadChatRequest) (*agentsv1.ReadChatResponse, error) {
	response := new(agentsv1.ReadChatResponse)
	return response, s.visits.run(ctx, request.GetCaller(), false, func(ctx context.Context, v visit) error {
		waiting, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		defer time.AfterFunc(maxWait, func() { stop(errNoChange) }).Stop()
		err := v.agent.Observe(waiting, false, func(offset int64) (done bool, err error) {
			err = v.read(ctx, offset, func(c *conversation) (err error) {
				if response.Version = strconv.FormatInt(c.version, 10); response.GetVersion() == request.GetVersion() {
					return nil
				}
				if request.GetBefore() == "" {
					c.setUnfinished(v.token, c.underWay())
				}
				response.Messages, err = c.page(request.GetBefore())
				return err
			})
			return !request.GetWait() || response.GetVersion() != request.GetVersion(), err
		})
		if err != nil && !errors.Is(err, errNoChange) {
			return err
		}
		return inlineFiles(ctx, v.agent, response.GetMessages())
	})
}

// inlineFiles gives the latest files their data, as far as there is room.
func inlineFiles(ctx context.Context, a *agent.Agent, page []*agentsv1.ConversationMessage) error {
	room := int64(maxInlineBytes)
	for _, m := range slices.Backward(page) {
		for _, p := range m.GetParts() {
			if p.GetFile() == nil || p.GetFile().GetSize() > room {
				continue
			}
			data, _, err := a.Attachment(ctx, p.GetFile().GetId())
			if err != nil {
				return err
			}
			p.Data, room = data, room-p.GetFile().GetSize()
		}
	}
	return nil
}

// FollowChat implements [agentsv1.ConversationServiceServer].
func (s *Service) FollowChat(request *agentsv1.FollowChatRequest, stream grpc.ServerStreamingServer[agentsv1.FollowChatResponse]) error {
	return s.visits.run(stream.Context(), request.GetCaller(), false, func(ctx context.Context, v visit) error {
		var reply *message
		sent := follower{}
		for _, change := range request.GetSeen() {
			sent.note(change)
		}
		return v.agent.Observe(ctx, true, func(offset int64) (done bool, _ error) {
			first, news := reply == nil, new(agentsv1.FollowChatResponse)
			err := v.read(ctx, offset, func(c *conversation) error {
				if first {
					reply = c.toFollow(v.token, request.GetReply())
				}
				if reply != nil {
					news.Reply, news.Changes = reply.heading(), sent.catchUp(reply, v.agent.Draft.Of)
				}
				return nil
			})
			whole := news.GetReply().GetEnding() != ""
			switch {
			case err != nil || reply == nil:
				return true, err
			case whole:
				v.finished(reply)
				return true, stream.Send(news)
			case !first && len(news.GetChanges()) == 0:
				return false, nil
			}
			return false, cmp.Or(stream.Send(news), wait.For(ctx, sendEvery))
		})
	})
}

// StopChat implements [agentsv1.ConversationServiceServer].
func (s *Service) StopChat(ctx context.Context, request *agentsv1.StopChatRequest) (*agentsv1.StopChatResponse, error) {
	return new(agentsv1.StopChatResponse), s.visits.run(ctx, request.GetCaller(), false, func(ctx context.Context, v visit) error {
		v.finished(nil)
		return v.agent.Stop(ctx)
	})
}

// GetChatFile implements [agentsv1.ConversationServiceServer].
func (s *Service) GetChatFile(ctx context.Context, request *agentsv1.GetChatFileRequest) (*agentsv1.GetChatFileResponse, error) {
	response := new(agentsv1.GetChatFileResponse)
	return response, s.visits.run(ctx, request.GetCaller(), false, func(ctx context.Context, v visit) (err error) {
		response.File, err = v.file(ctx, request.GetId())
		return err
	})
}

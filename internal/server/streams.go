package server

import (
	"context"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/services/streams"
)

// agentStreams has the agents service take what callers append to an agent's stream under the agents' own types.
func agentStreams(client agentsv1.AgentsServiceClient) streams.Owner {
	return streams.Owner{
		Owns: agentpath.Is, TypePrefix: agentpath.Events, Capability: "agents",
		Append: func(ctx context.Context, request *streamsv1.AppendRequest) ([]*streamsv1.Event, error) {
			reply, err := client.Append(ctx, &agentsv1.AppendRequest{Namespace: request.GetNamespace(), Path: request.GetPath(), Events: request.GetEvents()})
			return reply.GetEvents(), err
		},
	}
}

// keepers says which streams the other services fold, and how their events are erased.
func keepers(authority registryv1.AuthorityServiceClient) []streams.Keeper {
	return []streams.Keeper{
		{
			Keeps: streampath.IsPlatform, Advice: "trim it, or set the project's historyDays with `itx history keep AGE`",
			Trim: func(ctx context.Context, request *streamsv1.TrimRequest) (int64, error) {
				reply, err := authority.TrimJournal(ctx, &registryv1.TrimJournalRequest{Ref: request.GetNamespace(), Path: request.GetPath(), BeforeOffset: request.GetBeforeOffset()})
				return reply.GetErased(), err
			},
		},
		{
			Keeps:  func(path string) bool { return path == agentpath.Collection },
			Advice: "deleting an agent erases its rows",
		},
	}
}

// useOf says what the stream at a path is a part of, and which command frees it.
func useOf(path string) streams.Use {
	segments := append(strings.Split(path, "/")[1:], "", "")
	switch top, second := segments[0], segments[1]; {
	case top == "contexts" && ident.Parse(second).Kind == ident.KindChild:
		return streams.Use{Kind: "a context", Name: second, Command: "itx contexts delete NAME"}
	case "/"+top == agentpath.Collection && second != "":
		return streams.Use{Kind: "an agent", Name: "/" + top + "/" + second, Command: "itx agents delete NAME"}
	case path != "" && !streampath.IsPlatform(path):
		return streams.Use{Kind: "a stream", Name: path, Command: "itx streams trim NAME OFFSET"}
	case second == "repos":
		return streams.Use{Kind: "a repo", Name: segments[2], Command: "itx repos delete NAME"}
	case second == "objects":
		return streams.Use{Kind: "the state of stateful objects", Command: `itx invoke admin.deleteObjectState '{"name": "NAME"}'`}
	case second == "workspace":
		return streams.Use{Kind: "the project's workspace", Command: `itx invoke workspace.deleteFile '"PATH"'`}
	}
	return streams.Use{Kind: "the history of runs, approvals and logs", Command: "itx history erase --older-than 0s"}
}

// RestoreMark returns the writes that say that a store was restored from a backup just now.
func RestoreMark() []store.Write {
	return streams.Writes(&streamsv1.CommitRequest{Namespace: ident.Global, Records: []*streamsv1.Record{processor.Record(streampath.Restored, timestamppb.Now())}})
}

// agentReceiver gives a subscription's events to agents.
type agentReceiver struct{ client agentsv1.AgentsServiceClient }

func (agentReceiver) Resolve(ref, base string) (string, error) { return agentpath.Resolve(ref, base) }

func (a agentReceiver) Message(ctx context.Context, from, path, text, key string) error {
	_, err := a.client.Message(ctx, &agentsv1.MessageRequest{Namespace: from, Path: path, Text: text, IdempotencyKey: key})
	return err
}

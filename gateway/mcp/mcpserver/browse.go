package mcpserver

import (
	"context"
	"fmt"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// summaryBytes is how much of its instructions an entry has in a list.
const summaryBytes = 240

// fitting returns the first items that fit in some bytes.
func fitting(items []value.Value, room int) []value.Value {
	for i, item := range items {
		room -= len(item) + 1
		if room < 0 {
			return items[:i]
		}
	}
	return items
}

func (s *Server) hits(ctx context.Context, query string, limit int64) ([]value.Value, error) {
	args := []value.Value{value.Of(query)}
	if limit > 0 {
		args = append(args, value.Of(map[string]int64{"limit": limit}))
	}
	result, err := s.invoke(ctx, "search", args...)
	if err != nil {
		return nil, err
	}
	return result.Items()
}

func (s *Server) search(ctx context.Context, args arguments) (any, error) {
	hits, err := s.hits(ctx, args.Query, args.Limit)
	shown := fitting(hits, maxResultBytes)
	reply := map[string]any{"hits": value.Array(shown...)}
	if len(shown) < len(hits) {
		reply["cut"] = []string{fmt.Sprintf("The last %d of %d hits were cut. Search with more words.", len(hits)-len(shown), len(hits))}
	}
	return reply, err
}

// An entry is a capability as `describe` shows it.
type entry struct {
	Name         string `json:"name"`
	Connected    *bool  `json:"connected,omitzero"`
	Members      int32  `json:"members,omitzero"`
	Instructions string `json:"instructions,omitzero"`
	Types        string `json:"types,omitzero"`
}

func (s *Server) describe(ctx context.Context, args arguments) (any, error) {
	result, err := s.invoke(ctx, "describe")
	description := new(registryv1.DescribeResponse)
	if err == nil {
		err = apijson.Codec{Values: true, SkipUnknown: true}.Unmarshal([]byte(result), description)
	}
	if err != nil {
		return nil, err
	}
	if args.Name != "" {
		return s.describeOne(ctx, description, strings.TrimPrefix(args.Name, "itx."))
	}

	var entries, gates []value.Value
	for _, e := range description.GetCapabilities() {
		summary, _, _ := strings.Cut(e.GetInstructions(), "\n")
		entries = append(entries, value.Of(entry{Name: e.GetName(), Connected: e.Connected, Members: e.GetMembers(), Instructions: naming.Clip(summary, summaryBytes)}))
	}
	for _, g := range description.GetGuards() {
		if g.GetVerdict() != "" {
			gates = append(gates, value.Of(struct {
				Name      string `json:"name"`
				Verdict   string `json:"verdict"`
				Condition string `json:"condition,omitzero"`
			}{strings.Join(g.GetPath(), "."), g.GetVerdict(), g.GetCondition()}))
		}
	}
	reply := map[string]any{"context": description.GetContext(), "base": description.GetBase()}
	var cut []string
	for _, list := range []struct {
		key   string
		items []value.Value
		room  int
	}{{"capabilities", entries, maxResultBytes}, {"gates", gates, maxLogBytes}} {
		shown := fitting(list.items, list.room)
		reply[list.key] = value.Array(shown...)
		if len(shown) < len(list.items) {
			cut = append(cut, fmt.Sprintf("The last %d of %d %s were cut. Use `search`.", len(list.items)-len(shown), len(list.items), list.key))
			reply["cut"] = cut
		}
	}
	return reply, nil
}

// describeOne returns an entry's full instructions and types. For a default or a member, it returns the search's hit.
func (s *Server) describeOne(ctx context.Context, description *registryv1.DescribeResponse, name string) (value.Value, error) {
	entries := description.GetCapabilities()
	at := slices.IndexFunc(entries, func(e *registryv1.Entry) bool { return e.GetName() == name })
	if at < 0 || entries[at].GetFrom() == "defaults" {
		hits, err := s.hits(ctx, name, 20)
		if err != nil && at < 0 {
			return "", err
		}
		for _, hit := range hits {
			var found map[string]value.Value
			var path []string
			var member string
			if hit.Decode(&found) != nil || found["path"].Decode(&path) != nil || found["member"].Decode(&member) != nil || len(path) == 0 {
				continue
			}
			if len(hit) <= maxResultBytes && (strings.Join(path, ".") == name || strings.Join(append(path[:len(path)-1], member), ".") == name) {
				return hit, nil
			}
		}
	}
	if at < 0 {
		return "", errs.NotFound.Errorf("no capability or member %.200q; `search` finds those that there are", name)
	}
	e := entries[at]
	reply := struct {
		entry
		Cut []string `json:"cut,omitzero"`
	}{entry: entry{name, e.Connected, e.GetMembers(), naming.Clip(e.GetInstructions(), maxLogBytes), naming.Clip(e.GetTypes(), maxResultBytes)}}
	if len(e.GetInstructions()) > maxLogBytes || len(e.GetTypes()) > maxResultBytes {
		reply.Cut = []string{"The instructions or the types were cut. `search` returns the lines that match."}
	}
	return value.Of(reply), nil
}

// Package search is the default `search`, which finds entries and their members by the words that describe them.
package search

import (
	"context"
	"slices"
	"strings"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

const (
	defaultLimit, maxLimit = 8, 100
	maxQueryBytes          = 1024
	// maxInstructions is how much of its instructions a hit has.
	maxInstructions = 600
)

// A Directory returns what the caller can see from the context that a call was made on, nearest first.
type Directory interface {
	Visible(ctx context.Context, call capability.Call) ([]capability.Listed, error)
}

type search struct{ directory Directory }

// New returns the capability.
func New(directory Directory) capability.Capability { return search{directory} }

// A hit is an entry or a member, as a caller gets it.
type hit struct {
	Name         string   `json:"name"`
	Path         []string `json:"path"`
	Member       string   `json:"member,omitzero"`
	Kind         string   `json:"kind"`
	From         string   `json:"from,omitzero"`
	Connected    *bool    `json:"connected,omitzero"`
	Instructions string   `json:"instructions,omitzero"`
	Types        string   `json:"types,omitzero"`
}

// A candidate is an entry, or one of its members if member is set.
type candidate struct {
	listed *capability.Listed
	member *catalog.Member
}

func (s search) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	var query string
	options := struct {
		Limit int `json:"limit"`
	}{defaultLimit}
	switch err := capability.Arg(call.Args, 1).Decode(&options); {
	case len(call.Path) > 0:
		return "", errs.NotFound.Errorf("search is a function, and has no member %.100q", call.Path[0])
	case !capability.Arg(call.Args, 0).IsString() || call.Args[0].Decode(&query) != nil:
		return "", errs.BadRequest.Errorf(`search takes some words, such as "create an issue"`)
	case err != nil:
		return "", errs.From(err).Prefixf("search's options")
	case options.Limit < 1 || options.Limit > maxLimit:
		return "", errs.BadRequest.Errorf("limit must be from 1 to %d", maxLimit)
	case len(query) > maxQueryBytes:
		return "", errs.LimitExceeded.Errorf("the query has %d bytes, and the limit is %d; give a few words", len(query), maxQueryBytes)
	}
	visible, err := s.directory.Visible(ctx, call)
	if err != nil {
		return "", err
	}
	ranking := rank(ctx, visible, query)
	hits := []hit{}
	for _, c := range ranking.Best(options.Limit) {
		hits = append(hits, c.hit(ranking.Stems))
	}
	return value.Of(hits), context.Cause(ctx)
}

// rank considers each entry and member. An empty query matches each entry. It stops early if ctx ends.
func rank(ctx context.Context, visible []capability.Listed, query string) *catalog.Ranking[candidate] {
	ranking := catalog.NewRanking[candidate](query)
	query = strings.TrimPrefix(strings.TrimSpace(query), "itx.")
	for i := 0; i < len(visible) && ctx.Err() == nil; i++ {
		c := candidate{listed: &visible[i]}
		ranking.Add(c, wordsOf(c.listed), catalog.Words{}, query == "" || c.isNamed(query))
		if len(c.listed.Members) > 0 {
			name := catalog.Index(c.listed.Entry.GetName(), "", "")
			for _, c.member = range c.listed.Members {
				ranking.Add(c, c.member.Words, name, c.isNamed(query))
			}
		}
	}
	return ranking
}

func (c candidate) isNamed(query string) bool {
	entry := c.listed.Entry.GetName()
	if c.member == nil {
		return query == entry
	}
	if rest, ok := strings.CutPrefix(query, entry); ok && strings.HasPrefix(rest, ".") {
		query = rest[1:]
	}
	return query == c.member.Spelled || query == c.member.GetName()
}

func (c candidate) hit(stems []string) hit {
	entry := c.listed.Entry
	h := hit{Path: entry.GetPath(), Kind: entry.GetKind(), From: entry.GetFrom(), Connected: entry.Connected, Instructions: entry.GetInstructions()}
	if m := c.member; m != nil {
		h.Path, h.Member, h.Instructions, h.Types = append(slices.Clip(h.Path), m.Spelled), m.GetName(), m.GetInstructions(), m.Signature()
	} else {
		h.Types = excerpt(typesOf(c.listed), stems)
	}
	h.Name, h.Instructions = strings.Join(h.Path, "."), naming.Clip(h.Instructions, maxInstructions)
	return h
}

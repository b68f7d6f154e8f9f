// Package search is the default `search`, which finds entries and their members by the words that describe them.
package search

import (
	"cmp"
	"context"
	"math"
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
	maxStems               = 16
	// maxInstructions is how much of its instructions a hit has.
	maxInstructions = 600
	// minScoreRatio is the least fraction of the best score that a hit may have.
	minScoreRatio = 0.2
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
	title  int
	// weights has what each stem of the query counts for here.
	weights [maxStems]float32
	score   float64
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
	var stems []string
	for stem := range catalog.Stems(query) {
		if len(stems) < maxStems && !slices.Contains(stems, stem) {
			stems = append(stems, stem)
		}
	}
	query = strings.TrimPrefix(strings.TrimSpace(query), "itx.")
	found := rank(ctx, visible, query, stems)
	hits := []hit{}
	for _, c := range found[:min(len(found), options.Limit)] {
		hits = append(hits, c.hit(stems))
	}
	return value.Of(hits), context.Cause(ctx)
}

// rank returns what matches a query, best first. An empty query matches each entry. It stops early if ctx ends.
func rank(ctx context.Context, visible []capability.Listed, query string, stems []string) (found []*candidate) {
	var having [maxStems]int
	var total int
	consider := func(c candidate, words, inherited catalog.Words) {
		matches := query == "" && c.member == nil || c.isNamed(query)
		for i, stem := range stems {
			weight := words.Weight(stem)
			matches = matches || weight > 0
			weight = max(weight, inherited.Weight(stem)/4)
			if weight > 0 {
				c.weights[i] = float32(weight)
				having[i]++
			}
		}
		total++
		if matches {
			kept := c
			kept.title = words.Title
			found = append(found, &kept)
		}
	}
	for i := 0; i < len(visible) && ctx.Err() == nil; i++ {
		listed := &visible[i]
		consider(candidate{listed: listed}, wordsOf(listed), catalog.Words{})
		if len(listed.Members) > 0 {
			name := catalog.Index(listed.Entry.GetName(), "", "")
			for _, m := range listed.Members {
				consider(candidate{listed: listed, member: m}, m.Words, name)
			}
		}
	}

	var best float64
	for _, c := range found {
		var matched float64
		for i := range stems {
			if c.weights[i] > 0 {
				c.score += float64(c.weights[i]) * math.Log(1+float64(total)/float64(having[i]))
				matched++
			}
		}
		// Having all the words counts most, and then having few others in the title.
		coverage := matched / float64(max(len(stems), 1))
		c.score *= coverage * coverage * (1 + matched/(matched+float64(c.title)+1))
		if c.isNamed(query) {
			c.score = 2*c.score + 1
		}
		best = max(best, c.score)
	}
	found = slices.DeleteFunc(found, func(c *candidate) bool { return c.score < best*minScoreRatio })
	slices.SortStableFunc(found, func(a, b *candidate) int { return cmp.Compare(b.score, a.score) })
	return found
}

func (c *candidate) isNamed(query string) bool {
	entry := c.listed.Entry.GetName()
	if c.member == nil {
		return query == entry
	}
	if rest, ok := strings.CutPrefix(query, entry); ok && strings.HasPrefix(rest, ".") {
		query = rest[1:]
	}
	return query == c.member.Spelled || query == c.member.GetName()
}

func (c *candidate) hit(stems []string) hit {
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

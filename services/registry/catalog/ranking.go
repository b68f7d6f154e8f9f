package catalog

import (
	"cmp"
	"math"
	"slices"
)

const (
	maxStems = 16
	// minScoreRatio is the least fraction of the best score that a match may have.
	minScoreRatio = 0.2
)

// A Ranking orders items by how well their words match a query.
type Ranking[T any] struct {
	// Stems are the query's.
	Stems []string

	matches []*match[T]
	// Of total items, having counts those that have each stem.
	total  int
	having [maxStems]int
}

type match[T any] struct {
	item  T
	named bool
	title int
	// weights has what each stem of the query counts for here.
	weights [maxStems]float32
	score   float64
}

// NewRanking returns a ranking with no items.
func NewRanking[T any](query string) *Ranking[T] {
	r := new(Ranking[T])
	for stem := range Stems(query) {
		if len(r.Stems) < maxStems && !slices.Contains(r.Stems, stem) {
			r.Stems = append(r.Stems, stem)
		}
	}
	return r
}

// Add considers an item. The words that it inherits count for less, and make no match alone. An item that the
// query names is a match whatever its words are.
func (r *Ranking[T]) Add(item T, words, inherited Words, named bool) {
	m, matches := match[T]{item: item, named: named, title: words.Title}, named
	for i, stem := range r.Stems {
		weight := words.Weight(stem)
		matches = matches || weight > 0
		if weight = max(weight, inherited.Weight(stem)/4); weight > 0 {
			m.weights[i] = float32(weight)
			r.having[i]++
		}
	}
	r.total++
	if matches {
		r.matches = append(r.matches, new(m))
	}
}

// Best returns up to limit items that match, best first.
func (r *Ranking[T]) Best(limit int) (items []T) {
	for _, m := range r.matches {
		m.score = r.score(m)
	}
	slices.SortStableFunc(r.matches, func(a, b *match[T]) int { return cmp.Compare(b.score, a.score) })
	for _, m := range r.matches[:min(len(r.matches), limit)] {
		if m.score >= r.matches[0].score*minScoreRatio {
			items = append(items, m.item)
		}
	}
	return items
}

func (r *Ranking[T]) score(m *match[T]) (score float64) {
	var matched float64
	for i := range r.Stems {
		if m.weights[i] > 0 {
			score += float64(m.weights[i]) * math.Log(1+float64(r.total)/float64(r.having[i]))
			matched++
		}
	}
	// Having all the words counts most, and then having few others in the title.
	coverage := matched / float64(max(len(r.Stems), 1))
	score *= coverage * coverage * (1 + matched/(matched+float64(m.title)+1))
	if m.named {
		return 2*score + 1
	}
	return score
}

package catalog

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"unicode"
)

// A word's weight, by where it appears.
const (
	inName    = 4
	inSummary = 3
	inText    = 1
	inTypes   = 0.5
)

// Words are the stems in the name, instructions and types of an entry or a member, with their weights.
type Words struct {
	terms []term // sorted by stem
	more  []term // those that With added, sorted likewise
	// Title is how many words the name and the first line of the instructions have.
	Title int
}

type term struct {
	stem   string
	weight float32
}

// Index returns the words of something that can be searched for.
func Index(name, instructions, types string) (w Words) {
	weights := map[string]float32{}
	add := func(text string, weight float32) {
		for stem := range Stems(text) {
			weights[stem] = max(weights[stem], weight)
		}
	}
	summary, text, _ := strings.Cut(instructions, "\n")
	add(name, inName)
	add(summary, inSummary)
	w.Title = len(weights)
	add(text, inText)
	add(types, inTypes)
	w.terms = make([]term, 0, len(weights))
	for stem, weight := range weights {
		w.terms = append(w.terms, term{stem, weight})
	}
	slices.SortFunc(w.terms, func(a, b term) int { return cmp.Compare(a.stem, b.stem) })
	return w
}

// With returns w with the words of another.
func (w Words) With(other Words) Words {
	w.more = other.terms
	return w
}

// Weight returns the weight of a stem: less if it only starts a word, and zero if it is absent.
func (w Words) Weight(stem string) float64 {
	return max(weightIn(w.terms, stem), weightIn(w.more, stem))
}

func weightIn(terms []term, stem string) (weight float64) {
	at, _ := slices.BinarySearchFunc(terms, stem, func(t term, stem string) int { return cmp.Compare(t.stem, stem) })
	for _, t := range terms[at:] {
		switch {
		case t.stem == stem:
			weight = float64(t.weight)
		case len(stem) < 3 || !strings.HasPrefix(t.stem, stem):
			return weight
		default:
			weight = max(weight, float64(t.weight)/2)
		}
	}
	return weight
}

// Stems yields the words of prose or code, in lower case and without their endings.
func Stems(text string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start, last := -1, ' '
		for i, r := range text + " " {
			inWord := unicode.IsLetter(r) || unicode.IsDigit(r)
			// Scripts that have no spaces are searched by the character.
			breaks := !inWord || unicode.IsUpper(r) && !unicode.IsUpper(last) || max(r, last) >= 0x2E80
			if breaks && start >= 0 {
				if word := strings.ToLower(text[start:i]); !isStopWord(word) && !yield(stem(word)) {
					return
				}
				start = -1
			}
			last = r
			if inWord && start < 0 {
				start = i
			}
		}
	}
}

func isStopWord(word string) bool {
	switch word {
	case "a", "an", "the", "of", "to", "in", "on", "for", "and", "or", "is", "it", "i", "my", "how", "do":
		return true
	}
	return false
}

func stem(word string) string {
	if root, ok := strings.CutSuffix(word, "ies"); ok && len(root) > 2 {
		return root + "y"
	}
	for _, ending := range [...]string{"s", "ing", "ed", "e"} {
		if root, ok := strings.CutSuffix(word, ending); ok && len(root) > 2 && !strings.HasSuffix(word, "ss") {
			word = root
		}
	}
	return word
}

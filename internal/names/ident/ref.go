package ident

import "strings"

// A Kind is one of the ways in which a ref can name a context.
type Kind uint8

// The kinds.
const (
	// KindSlug is any text that is none of the others. It may name no project, and may not pass [CheckSlug].
	KindSlug    Kind = iota
	KindSelf         // [Self]
	KindGlobal       // [Global]
	KindProject      // a project's id, which is also that of its root context
	KindChild        // the id of any other context
)

// A Ref is a caller's name for a context. Branch on its Kind, never on its Text.
type Ref struct {
	Kind Kind
	Text string
}

// Parse classifies a ref by its form. It does not say that the context exists.
func Parse(text string) Ref {
	ref := Ref{Kind: KindSlug, Text: text}
	switch {
	case text == Self:
		ref.Kind = KindSelf
	case text == Global:
		ref.Kind = KindGlobal
	case hasKeys(text, projectPrefix, 1):
		ref.Kind = KindProject
	case hasKeys(text, contextPrefix, 2):
		ref.Kind = KindChild
	}
	return ref
}

func hasKeys(text, prefix string, count int) bool {
	keys, ok := strings.CutPrefix(text, prefix)
	return ok && len(keys) == count*keyLength && isKey(keys)
}

// IsID reports whether r is a context's id. Any other ref must first be resolved, against a grant or the slugs.
func (r Ref) IsID() bool { return r.Kind != KindSlug && r.Kind != KindSelf }

// Project returns the id of the project that r is in, which may be [Global]. It returns "" if r is not an id.
func (r Ref) Project() string {
	switch r.Kind {
	case KindGlobal, KindProject:
		return r.Text
	case KindChild:
		return projectOfKey(r.Text[len(contextPrefix):][:keyLength])
	}
	return ""
}

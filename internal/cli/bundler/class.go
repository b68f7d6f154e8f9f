package bundler

import (
	"cmp"
	"slices"
	"strings"
)

// A Member is a method, as provideCapability takes it.
type Member struct {
	Name         string `json:"name"`
	Instructions string `json:"instructions,omitzero"`
	Types        string `json:"types,omitzero"`
}

// A Class is what the source says of an exported class.
type Class struct {
	Instructions string
	// Members is empty unless they are all that can be called, since a path that is not listed is refused.
	Members []Member
	// Types declares the methods if they are not listed.
	Types string
}

const maxText = 16 << 10 // of a member's instructions or types

// A file is a source and its tokens. One that may have been misread is empty.
type file struct {
	text   string
	tokens []token
}

func (b *Bundle) file(path string) file {
	text := b.sources[path]
	l := lexer{text: text}
	if tokens := l.group(0); !l.lost && !strings.HasSuffix(path, "sx") {
		return file{text, tokens}
	}
	return file{}
}

// Describe returns the class that is exported under a name, or the zero Class if the source shows none.
func (b *Bundle) Describe(export string) (class Class) {
	f, at := b.find(b.file(b.entry), export)
	complete := at >= 0
	for depth := 0; at >= 0; depth++ {
		body := blockAfter(f.tokens, at+1)
		if body < 0 || depth > len(b.sources)+16 {
			return Class{}
		}
		if depth == 0 {
			class.Instructions = f.commentOfClass(at)
		}
		members, whole := f.members(f.tokens[body].inner)
		for _, member := range members {
			if !slices.ContainsFunc(class.Members, func(m Member) bool { return m.Name == member.Name }) {
				class.Members = append(class.Members, member)
			}
		}
		base := baseOf(f.tokens[at:body])
		complete = complete && whole && !strings.Contains(f.text, ".prototype")
		if base == "" || base == "WorkerEntrypoint" || base == "DurableObject" || base == "RpcTarget" {
			break
		}
		f, at = b.find(f, base)
		complete = complete && at >= 0
	}
	if !complete {
		for _, member := range class.Members {
			if member.Instructions != "" {
				class.Types += "/** " + member.Instructions + " */\n"
			}
			class.Types += member.Name + member.Types + ";\n"
		}
		class.Members = nil
	}
	return class
}

// find returns where a class is declared: in a file, or else in the only one of the user's that has the name.
func (b *Bundle) find(in file, name string) (file, int) {
	for i, t := range in.tokens {
		switch {
		case name == "default" && kindsAt(in.tokens, i, "export", "default", "class"):
			return in, i + 2
		case name == "default" && kindsAt(in.tokens, i, "export", "default") && i+2 < len(in.tokens) && in.tokens[i+2].isWord() && !kindsAt(in.tokens, i+3, "("):
			name = in.tokens[i+2].kind
		case t.kind == "{" && (kindsAt(in.tokens, i-1, "export") || kindsAt(in.tokens, i-1, "import")):
			for j := range t.inner {
				if kindsAt(t.inner, j+1, "as", name) {
					name = t.inner[j].kind
					break
				}
			}
		}
	}
	declared := func(f file) int {
		for i := range f.tokens {
			if kindsAt(f.tokens, i, "class", name) {
				return i
			}
		}
		return -1
	}
	found, at := in, declared(in)
	if at >= 0 {
		return found, at
	}
	for path := range b.sources {
		if strings.Contains(b.sources[path], "class "+name) {
			if f := b.file(path); declared(f) >= 0 && at >= 0 {
				return in, -1
			} else if declared(f) >= 0 {
				found, at = f, declared(f)
			}
		}
	}
	return found, at
}

// baseOf returns what a class's heading extends: a name, "" for nothing, or "?" for an expression.
func baseOf(heading []token) string {
	angles := 0
	for i, t := range heading {
		angles += map[string]int{"<": 1, ">": -1}[t.kind]
		if t.kind == "extends" && angles == 0 && i+1 < len(heading) {
			if kindsAt(heading, i+2, "(") || kindsAt(heading, i+2, ".") {
				return "?"
			}
			return heading[i+1].kind
		}
	}
	return ""
}

func (f file) commentOfClass(at int) string {
	for kindsAt(f.tokens, at-1, "export") || kindsAt(f.tokens, at-1, "default") {
		at--
	}
	return clipped(f.tokens[at].comment)
}

func clipped(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxText)], "") }

var modifiers = []string{"public", "private", "protected", "static", "async", "override", "readonly", "abstract", "declare", "get", "set", "accessor", "*"}

// members returns the methods in a class's body. whole is false if callers can reach more: by a getter, a computed name
// or invoke. TypeScript's private methods are listed, since they can be called.
func (f file) members(body []token) (members []Member, whole bool) {
	whole = true
	for i := 0; i < len(body); {
		first, has := body[i], map[string]bool{}
		for i+1 < len(body) && slices.Contains(modifiers, body[i].kind) && (body[i+1].isWord() || strings.Contains(`"[{*`, body[i+1].kind)) {
			has[body[i].kind] = true
			i++
		}
		name := body[i]
		if i++; kindsAt(body, i, "?") {
			i++
		}
		hidden := has["static"] || has["set"] || name.kind[0] == '#' || name.kind == "constructor" || name.kind == "alarm"
		if name.kind == "@" || !hidden && (has["get"] || has["accessor"] || name.kind == "invoke") {
			whole = false
		}
		if name.kind == ";" || name.kind == "{" {
			continue
		}
		if !kindsAt(body, i, "(") && !kindsAt(body, i, "<") { // It is a field, which ends with its line unless that is cut short.
			for i < len(body) && body[i].kind != ";" && (!body[i].newLine || !body[i].isWord() && body[i].kind != "*" || !body[i-1].endsValue() && body[i-1].kind != ">" && body[i-1].kind != "!") {
				i++
			}
			continue
		}
		end := blockAfter(body, i+1-strings.Count(body[i].kind, "<"))
		if end < 0 {
			return members, false
		}
		if symbol := kindsAt(name.inner, 0, "Symbol"); !hidden && !symbol && !name.isWord() {
			whole = false
		} else if !hidden && !symbol && !has["get"] {
			signature := strings.Join(strings.Fields(f.text[body[i].start:body[end-1].end]), " ")
			members = append(members, Member{name.kind, clipped(first.comment), cmp.Or(clipped(signature), "()")})
		}
		i = end + 1
	}
	return members, whole
}

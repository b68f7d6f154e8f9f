package bundler

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A token is a word, a literal, a mark, or a whole group in brackets, which is then named by its opening one.
// esbuild has already accepted the source, and keeps neither its types nor its comments.
type token struct {
	kind       string // a word's or a mark's text, an opening bracket, or `"` for a literal
	start, end int
	comment    string // the comment on the lines just before it
	newLine    bool   // it is the first on its line
	inner      []token
}

var (
	lexeme       = regexp.MustCompile(`^(?:[\pL\pN_$#]+|"(?:[^"\\]|\\(?s:.))*"|'(?:[^'\\]|\\(?s:.))*'|=>|(?s:.))`)
	regexLiteral = regexp.MustCompile(`^/(?:[^/\\\[\n]|\\.|\[(?:[^\]\\\n]|\\.)*\])+/`)
	trivia       = regexp.MustCompile(`^(?:\s+|//.*|/\*(?s:.*?)\*/)`)
	commentMarks = regexp.MustCompile(`(?m)^[ \t]*(?:/\*+|//+|\*+/|\*)?[ \t]?|[ \t]*\*+/$`)
	word         = regexp.MustCompile(`^[\pL\pN_$#]`)
)

type lexer struct {
	text string
	at   int
	// lost says that brackets did not match, so something was misread, as JSX or a division after ++ can be.
	lost bool
}

// group returns the tokens up to a closing bracket, which it passes, or with 0 up to the end.
func (l *lexer) group(closing byte) (tokens []token) {
	for {
		t := l.skipTrivia(len(tokens) == 0)
		if l.at == len(l.text) {
			l.lost = l.lost || closing != 0
			return tokens
		}
		t.start, t.kind = l.at, lexeme.FindString(l.text[l.at:])
		if t.kind == "/" && (len(tokens) == 0 || !tokens[len(tokens)-1].endsValue()) {
			t.kind = cmp.Or(regexLiteral.FindString(l.text[l.at:]), "/")
		}
		l.at += len(t.kind)
		switch first := t.kind[0]; {
		case strings.IndexByte(")]}", first) >= 0:
			l.lost = l.lost || first != closing
			return tokens
		case strings.IndexByte("([{", first) >= 0:
			t.inner = l.group(")]}"[strings.IndexByte("([{", first)])
		case first == '`':
			l.template()
			t.kind = `"`
		case first == '"' || first == '\'' || first == '/' && len(t.kind) > 1:
			t.kind = `"`
		}
		t.end = l.at
		tokens = append(tokens, t)
	}
}

func (l *lexer) skipTrivia(first bool) (t token) {
	for {
		text := trivia.FindString(l.text[l.at:])
		l.at += len(text)
		switch {
		case text == "":
			t.comment = strings.TrimSpace(strings.ReplaceAll(t.comment, "\r", ""))
			return t
		case text[0] != '/':
			if t.newLine = t.newLine || strings.Contains(text, "\n"); strings.Count(text, "\n") > 1 {
				t.comment = ""
			}
		case t.newLine || first || text[1] == '*': // Any other remarks on the line before.
			t.comment += commentMarks.ReplaceAllString(text, "") + "\n"
		}
	}
}

func (l *lexer) template() {
	for l.at < len(l.text) {
		l.at++
		switch rest := l.text[l.at-1:]; {
		case rest[0] == '`':
			return
		case rest[0] == '\\':
			l.at = min(l.at+1, len(l.text))
		case strings.HasPrefix(rest, "${"):
			l.at++
			l.group('}')
		}
	}
}

func (t token) isWord() bool { return word.MatchString(t.kind) }

// endsValue reports whether an expression or a type can end with t.
func (t token) endsValue() bool {
	if t.isWord() {
		return !slices.Contains([]string{"return", "typeof", "keyof", "case", "in", "of", "await", "yield", "new", "extends", "is"}, t.kind)
	}
	return strings.Contains(`"([{`, t.kind)
}

// kindsAt reports whether tokens has these kinds from an index on.
func kindsAt(tokens []token, i int, kinds ...string) bool {
	return i >= 0 && i+len(kinds) <= len(tokens) && slices.EqualFunc(tokens[i:i+len(kinds)], kinds, func(t token, kind string) bool { return t.kind == kind })
}

// blockAfter returns the index of the first braces from an index on that are a body and not a type, or of a semicolon
// that comes before them.
func blockAfter(tokens []token, from int) int {
	for i, angles := from, 0; i < len(tokens); i++ {
		switch kind := tokens[i].kind; {
		case kind == "<":
			angles++
		case kind == ">":
			angles--
		case kind == ";" || kind == "{" && angles == 0 && (tokens[i-1].endsValue() || tokens[i-1].kind == ">"):
			return i
		}
	}
	return -1
}

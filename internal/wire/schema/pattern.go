package schema

import (
	"regexp"
	"regexp/syntax"
)

// The limits of a pattern that is matched.
const (
	maxPatternBytes = 16 << 10
	// maxPatternWork bounds a pattern's size times the length of the text.
	maxPatternWork = 16 << 20
	// compileWork is the length of a text that takes about as long to match as a pattern does to compile.
	compileWork = 256
)

// A pattern is a regular expression. The zero pattern is one that Go cannot read, or that is too large.
type pattern struct {
	*regexp.Regexp
	size int
}

// mayMatch reports whether a text matches a pattern, and also true if finding out would cost too much.
func (c *checker) mayMatch(source, text string) bool {
	p, known := c.patterns[source]
	if !known {
		p = compile(source)
		if c.patterns == nil {
			c.patterns = map[string]pattern{}
		}
		c.patterns[source], c.steps = p, c.steps+max(p.size, len(source))*compileWork/16
	}
	work := p.size * (len(text) + 1)
	if p.Regexp == nil || work > maxPatternWork {
		return true
	}
	c.steps += work / 16
	return p.MatchString(text)
}

func compile(source string) (p pattern) {
	if len(source) > maxPatternBytes {
		return p
	}
	if tree, err := syntax.Parse(source, syntax.Perl); err == nil && sizeOf(tree)*compileWork <= maxPatternWork {
		p.size = sizeOf(tree)
		p.Regexp, _ = regexp.Compile(source) // It has been parsed.
	}
	return p
}

// sizeOf returns about how many instructions an expression compiles to, with its repeats written out.
func sizeOf(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, part := range tree.Sub {
		size += sizeOf(part)
	}
	return size * max(tree.Min, tree.Max, 1)
}

package compiler

import (
	"strings"
	"unicode/utf8"
)

// notAFunction is the engine's whole message for a call of something else. js/errors.js adds what the value was.
const notAFunction = "not a function"

// callee returns the expression that is called by the parenthesis at a place in the engine's code, with the arguments
// of calls within it left out. It returns "" if there is no call there.
func callee(code string, line, column int) string {
	at := 0
	for range line - 1 {
		at += strings.IndexByte(code[at:], '\n') + 1
	}
	for range column - 1 {
		_, size := utf8.DecodeRuneInString(code[at:])
		at += size
	}
	if !strings.HasPrefix(code[at:], "(") {
		return ""
	}
	const maxLength, maxSearch = 120, 4 << 10
	expression := ""
	for rest := code[max(at-maxSearch, 0):at]; rest != "" && len(expression) < maxLength; {
		if last := rest[len(rest)-1]; last == ')' || last == ']' {
			open := opening(rest)
			if open < 0 {
				break
			}
			group := rest[open:]
			if len(group) > maxLength/3 || strings.Contains(group, "\n") {
				group = group[:1] + "…" + string(last)
			}
			expression, rest = group+expression, rest[:open]
			continue
		}
		before := strings.TrimRightFunc(rest, func(r rune) bool { return isWord(r) || r == '#' })
		expression = rest[len(before):] + expression
		if before, ok := strings.CutSuffix(before, "."); ok && !strings.HasSuffix(before, "..") {
			rest = strings.TrimRightFunc(strings.TrimSuffix(before, "?"), isSpace)
			expression = "." + expression
			continue
		}
		break
	}
	return strings.ToValidUTF8(strings.TrimPrefix(expression, "."), "")
}

// opening returns where the bracket is that the last byte of text closes, or -1. It takes no notice of quotes.
func opening(text string) int {
	for i, depth := len(text)-1, 0; i >= 0; i-- {
		switch text[i] {
		case ')', ']':
			depth++
		case '(', '[':
			if depth--; depth == 0 {
				return i
			}
		}
	}
	return -1
}

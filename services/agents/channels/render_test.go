package channels

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/text/markdown"
)

func TestRenderKeepsToTheLimitAndLosesNothing(t *testing.T) {
	render := func(text string, limit int) []string {
		return Render(text, limit, func(span markdown.Span) string {
			if span.Strong {
				return "<" + span.Text + ">"
			}
			return span.Text
		})
	}
	assert.Equal(t, []string{"one <two\n>", "<three> four ", "five"}, render("one **two\nthree** four five", 12))
	assert.Equal(t, []string{"😀😀", "😀"}, render("😀😀😀", 5), "a character is never cut, and may count twice")
	assert.Equal(t, []string{"aaaa", "aaaa", "a"}, render(strings.Repeat("a", 9), 4))
	assert.Empty(t, render(" \n", 4))
}

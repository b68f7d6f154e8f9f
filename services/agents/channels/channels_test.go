package channels

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSplitKeepsToTheLimitAndLosesNothing(t *testing.T) {
	assert.Equal(t, []string{"one two\n", "three four ", "five"}, Split("one two\nthree four five", 12))
	assert.Equal(t, []string{"😀😀", "😀"}, Split("😀😀😀", 5), "a character is never cut, and may count twice")
	assert.Equal(t, []string{"aaaa", "aaaa", "a"}, Split(strings.Repeat("a", 9), 4))
	assert.Empty(t, Split(" \n", 4))
}

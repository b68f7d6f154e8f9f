package client_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualsCodeIsInTheExamples(t *testing.T) {
	manual, err := os.ReadFile("../docs/go-sdk.md")
	require.NoError(t, err)
	examples, err := os.ReadFile("example_test.go")
	require.NoError(t, err)
	words := func(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }
	blocks := regexp.MustCompile("(?s)```go(.*?)```").FindAllSubmatch(manual, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		assert.True(t, strings.Contains(words(examples), words(block[1])), "example_test.go lacks:%s", block[1])
	}
}

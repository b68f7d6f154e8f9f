package stored

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/sandbox"
)

func TestALogThatFallsBehindSaysWhatItDropped(t *testing.T) {
	w := &logWriter{writing: true}
	for range maxWaitingLines + 7 {
		w.add(sandbox.Log{Level: "log", Message: strings.Repeat("é", maxLineBytes)})
	}
	var all []sandbox.Log
	for lines := w.take(); len(lines) > 0; lines = w.take() {
		assert.LessOrEqual(t, len(lines), maxCommitLines)
		all = append(all, lines...)
	}
	assert.Len(t, all, maxWaitingLines+1)
	assert.Equal(t, strings.Repeat("é", maxLineBytes/2)+"…", all[0].Message)
	assert.Contains(t, all[maxWaitingLines].Message, "7 lines were dropped")
	assert.False(t, w.writing)
}

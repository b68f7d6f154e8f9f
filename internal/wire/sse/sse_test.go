package sse_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/sse"
)

func readAll(r *sse.Reader, body io.Reader) (all []string, _ error) {
	for data, err := range r.Events(body) {
		if err != nil {
			return all, err
		}
		all = append(all, string(data))
	}
	return all, nil
}

func TestEventsAreTheSameWhereverTheStreamIsSplit(t *testing.T) {
	for stream, want := range map[string][]string{
		"data: a\n\ndata: é\n\n":                     {"a", "é"},
		"event: e\r\ndata: a\r\n\r\ndata: b\r\n\r\n": {"a", "b"},
		"data:a\ndata:  b\ndata\n\n":                 {"a\n b\n"},
		": hello\n\n\n\ndata: a:b\n: data: c\n\n":    {"a:b"},
		"event: ping\n\nid: 1\n\nother: x\n\n":       {""},
		"data: a\n\ndata: cut off\n":                 {"a"},
		`{"not": "a stream"}`:                        nil,
	} {
		for at := range len(stream) {
			got, err := readAll(&sse.Reader{MaxBytes: 100}, io.MultiReader(strings.NewReader(stream[:at]), strings.NewReader(stream[at:])))
			require.NoError(t, err)
			require.Equal(t, want, got, "%q, split at %d", stream, at)
		}
	}
}

func TestTheIDAndTheRetryDelayOutlastAResponse(t *testing.T) {
	r := &sse.Reader{MaxBytes: 100}
	for _, stream := range []string{"id: 1\nretry: 250\n\n", "data: a\nretry: soon\n\nid: 2\ndata: cut off\n"} {
		_, err := readAll(r, strings.NewReader(stream))
		require.NoError(t, err)
		assert.Equal(t, sse.Reader{MaxBytes: 100, LastID: "1", Retry: 250 * time.Millisecond}, *r)
	}
}

func TestAnErrorFollowsTheCompleteEvents(t *testing.T) {
	broken := errors.New("connection reset")
	for rest, want := range map[io.Reader]error{
		iotest.ErrReader(broken):                               broken,
		strings.NewReader("data: " + strings.Repeat("x", 100)): sse.ErrTooLong,
		strings.NewReader(strings.Repeat("data: xxxx\n", 21)):  sse.ErrTooLong,
	} {
		got, err := readAll(&sse.Reader{MaxBytes: 100}, io.MultiReader(strings.NewReader("data: a\n\n"), rest))
		require.ErrorIs(t, err, want)
		assert.Equal(t, []string{"a"}, got)
	}
}

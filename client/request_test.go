package client

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAListGoesOnAfterAPageThatEndedAtItsSize(t *testing.T) {
	byAfter := map[string][]*Approval{
		"":  {{Id: "a", Reasons: []string{strings.Repeat("x", largePageBytes)}}},
		"a": {{Id: "b"}},
	}
	var asked []string
	all, err := Collect(pages((*Approval).GetId, func(after string) ([]*Approval, error) {
		asked = append(asked, after)
		return byAfter[after], nil
	}))
	require.NoError(t, err)
	assert.Len(t, all, 2)
	assert.Equal(t, []string{"", "a"}, asked)
}

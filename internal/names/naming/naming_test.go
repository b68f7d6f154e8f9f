package naming

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSpell(t *testing.T) {
	assert.Equal(t,
		[]string{"reposGetContent", "chatPostMessage", "getUser", "listURLs", "a-b", "a_b", "x_y", "xY", "to-string", "--"},
		Spell([]string{"repos/get-content", "chat.postMessage", "GET_USER", "ListURLs", "a-b", "a_b", "x_y", "xY", "to-string", "--"}))
}

func TestClaim(t *testing.T) {
	names := Names{}
	var got []string
	for _, wanted := range []string{"a", "a_2", "a", "a", "then", "", "x\ny"} {
		got = append(got, names.Claim(wanted))
	}
	assert.Equal(t, []string{"a", "a_2", "a_3", "a_4", "then_", "_", "x_y"}, got)
}

func TestACommentStaysOne(t *testing.T) {
	assert.Equal(t, "/** a * / b */", Comment("a */\nb", 20))
}

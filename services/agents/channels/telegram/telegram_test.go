package telegram

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/services/agents/channels"
)

func TestRenderUsesTelegramsHTMLAndAddsNoOther(t *testing.T) {
	assert.Equal(t, []string{"<b>Hi</b> @\u2060ann &lt;a href=\"tg://user?id=1\"&gt; me (tg://user?id=1) <code>a&amp;b</code>\n\n<pre>x</pre>"},
		Kind{}.Render("**Hi** @ann <a href=\"tg://user?id=1\"> [me](tg://user?id=1) `a&b`\n```go\nx\n```"))
}

func TestNoKindOfMessageIsDropped(t *testing.T) {
	update := func(kind, fields string) channels.Inbound {
		return read(gjson.Parse(`{"update_id":1,"` + kind + `":{"chat":{"id":5},"from":{"id":7},` + fields + `}}`))
	}
	assert.Equal(t, `[A location: {"latitude":1.5}]`, update("message", `"location":{"latitude": 1.5}`).Text)
	assert.Equal(t, "[A sticker: 👍]", update("message", `"sticker":{"emoji":"👍"}`).Text)
	assert.Contains(t, update("edited_message", `"text":"ten"`).Text, "edited, and now says:]\nten")
	assert.Equal(t, []channels.File{{Name: "photo", MediaType: "image/jpeg", Size: 9, Ref: "large"}},
		update("message", `"photo":[{"file_id":"small"},{"file_id":"large","file_size":9}]`).Files)
}

package markdown

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHTML(t *testing.T) {
	for source, want := range map[string]string{
		"## Total\n**a** _b_ ~~c~~ `<d>`\nnext":     "<h2>Total</h2><p><strong>a</strong> <em>b</em> <del>c</del> <code>&lt;d&gt;</code><br>\nnext</p>",
		"3. a\n4. b":                                `<ol start="3"><li>a</li><li>b</li></ol>`,
		`\*a\* &amp; \&amp; snake_case_name`:        "<p>*a* &amp; &amp;amp; snake_case_name</p>",
		"<script>\nalert(1)\n</script>":             "<p>&lt;script&gt;<br>\nalert(1)<br>\n&lt;/script&gt;</p>",
		"a <img src=x> b":                           "<p>a &lt;img src=x&gt; b</p>",
		"![logo](https://example.com/a.png)":        `<p>logo (<a href="https://example.com/a.png">https://example.com/a.png</a>)</p>`,
		"[https://bank.example](https://x.example)": `<p>https://bank.example (<a href="https://x.example">https://x.example</a>)</p>`,
		"[go](JavaScript:alert(1))":                 "<p>go (JavaScript:alert(1))</p>",
		"see https://example.com/a_b_c.":            `<p>see <a href="https://example.com/a_b_c">https://example.com/a_b_c</a>.</p>`,
		Literal("```\n**a**"):                       "<pre>```\n**a**</pre>",
	} {
		assert.Equal(t, want, HTML(Parse(source)), source)
	}
}

func TestAColumnKeepsItsAlignment(t *testing.T) {
	row := Parse("a | b | c\n--|--:|:-:\n1 | 2 | 3")[0].Children[1].Children
	assert.Equal(t, []string{"", "right", "center"}, []string{row[0].Align, row[1].Align, row[2].Align})
}

func TestSpans(t *testing.T) {
	assert.Equal(t, []Span{
		{Style{Strong: true}, "Order"},
		{Style{}, "\n\n• one\n    1. two\n• "},
		{Style{Strong: true, Emphasis: true}, "three"},
		{Style{}, "\n\n│ said\n│ twice\n\n"},
		{Style{Block: true}, "item  price\ntea   3"},
	}, Spans(Parse("# Order\n- one\n  1. two\n- ***three***\n\n> said\n> twice\n\n| item | price |\n|---|---|\n| tea | 3 |")))
}

func TestWhatIsTooIntricateIsShownAsWritten(t *testing.T) {
	wide := strings.Repeat("a|", 1000) + "\n" + strings.Repeat("-|", 1000) + strings.Repeat("\nb", 1000)
	for _, source := range []string{strings.Repeat("> ", 100) + "a", strings.Repeat("[a](", 30_000), wide} {
		assert.Equal(t, source, Unstyled(Spans(Parse(source))))
	}
}

package placeholder

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuotedTextNamesNoSecretAndComesBack(t *testing.T) {
	for _, text := range []string{`getSecret("/secrets/x")`, `a=signWebhook%28%22/secrets/x%22)`, `getSecret~text~(`, `getSecretgetSecret((`, `getSecret~text~Value`} {
		quoted := Quote(text)
		_, err := Rewrite(Request{URL: "https://a.example/" + quoted, Headers: [][2]string{{"a", quoted}}}, func(Placeholder) (string, error) { return "", assert.AnError })
		require.NoError(t, err)
		assert.Equal(t, text, Unquote(quoted))
	}
}

package intl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"
)

// The symbols are read from samples, so this shows that no locale's sample has a form that was not expected.
func TestEveryLocaleFormatsANumber(t *testing.T) {
	var cache Cache
	for _, tag := range append(collate.Supported(), language.Make("ar-EG"), language.Make("de-CH"), language.Make("en-US-u-va-posix")) {
		for _, style := range []string{"decimal", "percent", "currency"} {
			config := fmt.Sprintf(`{"service":"NumberFormat","locales":[%q],"options":{"style":%q,"currency":"EUR"}}`, tag, style)
			text, err := cache.Call(config, "formatToParts", []string{"-1234567.5"})
			require.NoError(t, err, config)
			assert.Equal(t, 1, strings.Count(string(text), "minusSign"), "%s: %s", config, text)
			assert.NotContains(t, string(text), `"type":"`+numberPart, config)
		}
	}
}

func TestWorkIsBounded(t *testing.T) {
	var cache Cache
	text, err := cache.Call(`{"service":"NumberFormat"}`, "format", []string{"1e99999"})
	require.NoError(t, err)
	assert.JSONEq(t, `"∞"`, string(text))
	_, err = cache.Call(`{"service":"Collator"}`, "key", []string{strings.Repeat("a", maxInput+1)})
	assert.ErrorContains(t, err, "at most")
}

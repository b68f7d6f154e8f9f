package pastedkey

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const key = "Zq81xKd02mNv7TgB4yHw9LpR"

func TestAKeyInAHeaderIsRefusedAndNotQuoted(t *testing.T) {
	for _, header := range [][2]string{
		{"Authorization", "Bearer " + key}, {"x-api-key", key}, {"apikey", key}, {"Cookie", "s=" + key}, {"Private-Token", key},
		{"x-anything", "sk_live_" + key}, {"x-anything", "Bearer " + key},
	} {
		err := CheckHeaders([][2]string{{"accept", "*/*"}, header})
		require.ErrorContains(t, err, "itx secrets set", header[0])
		assert.NotContains(t, err.Error(), key)
	}
	assert.NoError(t, CheckHeaders([][2]string{
		{"authorization", `Bearer getSecret("/secrets/x")`}, {"authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(`u:getSecret("~/x")`))},
		{"notion-version", "2022-06-28"}, {"idempotency-key", "a"}, {"x-author", "me"},
	}))
}

func TestAKeyInAURLIsRefusedAndNotQuoted(t *testing.T) {
	for _, rest := range []string{"/in?token=abc", "/in?a=1&api_key=abc", "/services/T01/B02/abcdefgh", "/bot123:" + key + "/send", "/hook/" + key, "/in?code=" + key} {
		err := CheckWebhook("webhook", "https://example.com"+rest)
		require.ErrorContains(t, err, "--place", rest)
		assert.NotContains(t, err.Error(), key)
	}
	assert.Error(t, CheckWebhook("webhook", "https://u:p@example.com"))
	for _, rest := range []string{"", "/hooks/orders?source=itx", `/in?token=getSecret("/secrets/x")`, `/services/getSecret("/secrets/x")`} {
		assert.NoError(t, CheckWebhook("webhook", "https://example.com"+rest), rest)
	}
	assert.NoError(t, CheckURL("url", "https://example.com/accounts/"+key))
}

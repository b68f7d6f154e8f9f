package placeholder_test

import (
	"cmp"
	"encoding/base64"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
)

const key = `getSecret("/secrets/key")`

func describe(p placeholder.Placeholder) (string, error) {
	return "<" + p.Path + " " + p.Field + " " + p.Place + ">", nil
}

func TestEachSpellingIsRead(t *testing.T) {
	for text, want := range map[string]string{
		"Bearer " + key + key:                         "Bearer </secrets/key  ></secrets/key  >",
		`getSecret( '~/x' )`:                          "<~/x  >",
		`getSecret("/secrets/k", { field: "a.b" })`:   "</secrets/k a.b >",
		`(getSecret("/secrets/k",{"field":'a'}))`:     "(</secrets/k a >)",
		"getSecret is a name (and not a placeholder)": "getSecret is a name (and not a placeholder)",
	} {
		got, err := placeholder.Replace(text, describe)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{`getSecret(`, `getSecret(x)`, `getSecret("/secrets/k"`, `getSecret("/secrets/k", "a")`} {
		_, err := placeholder.Replace(text, describe)
		assert.Equal(t, placeholder.Reason, errs.ReasonOf(err), text)
	}
}

func TestWhatIsFilledInIsNotReadAgain(t *testing.T) {
	got, err := placeholder.Replace(key, func(placeholder.Placeholder) (string, error) { return `getSecret("/secrets/other")`, nil })
	require.NoError(t, err)
	assert.Equal(t, `getSecret("/secrets/other")`, got)
}

func TestARewriteThatFillsNothingChangesNothing(t *testing.T) {
	for contentType, body := range map[string]string{
		"application/json; charset=utf-8":   `{ "n": 9007199254740993, "k": "\u0067etSecret(\"\/secrets\/key\")", "k": "\u0000" }`,
		"application/x-www-form-urlencoded": "a=%7e+b&k=" + url.QueryEscape(key),
	} {
		before := placeholder.Request{
			URL: "https://api.test/%7e/" + key + "?k=" + url.QueryEscape(key), Body: []byte(body),
			Headers: [][2]string{{"Content-Type", contentType}, {"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte("u:"+key))}},
		}
		var places []string
		after, err := placeholder.Rewrite(before, func(p placeholder.Placeholder) (string, error) {
			places = append(places, p.Place)
			return p.String(), nil
		})
		require.NoError(t, err)
		assert.Equal(t, before, after)
		assert.Equal(t, []string{"path", "query", "headers", "body"}, places)
	}
}

func TestABodyThatOnlyMentionsTheFunctionIsData(t *testing.T) {
	for _, contentType := range []string{"application/json", "text/plain", "application/x-www-form-urlencoded"} {
		body := []byte(`{"code": "const k = getSecret(name) + vault.getSecret('db')"}`)
		after, err := placeholder.Rewrite(placeholder.Request{Headers: [][2]string{{"content-type", contentType}}, Body: body}, describe)
		require.NoError(t, err)
		assert.Equal(t, body, after.Body)
	}
}

func TestAPlaceholderWhereNoneCanStandIsRefused(t *testing.T) {
	asJSON := [][2]string{{"content-type", "application/json"}}
	for _, r := range []placeholder.Request{
		{URL: "https://" + key + ".test/"},
		{URL: "https://u:" + url.QueryEscape(key) + "@api.test/"},
		{URL: "https://api.test/#" + key},
		{URL: "https://api.test/?k=%4" + key},
		{URL: "https://api.test/?k=" + placeholder.Signature("/secrets/key")},
		{Body: []byte(key)},
		{Headers: asJSON, Body: []byte(`{"k": ` + key + `}`)},
		{Headers: asJSON, Body: []byte(`{"k": "` + key + `"}`)},
	} {
		_, err := placeholder.Rewrite(r, describe)
		assert.Equal(t, placeholder.Reason, errs.ReasonOf(err), "%s%s", r.URL, r.Body)
	}
}

func TestAnEscapedPlaceholderAppears(t *testing.T) {
	for _, body := range []string{
		key, strconv.Quote(key), url.QueryEscape(key), `"\u0067etSecret(\n\u0022\/secrets/key\")"`, `k=%67etSecret(+'%7E/x')`, `getSecret("/a/itx/secrets/x")`,
	} {
		assert.True(t, placeholder.Appears([]byte(body)), body)
	}
	assert.False(t, placeholder.Appears([]byte(`100% getSecret%28name) \u00 %`)))
}

func TestAScannerFindsAPlaceholderAcrossChunks(t *testing.T) {
	filler := strings.Repeat("x", 5000)
	for border := range len(key) {
		var s placeholder.Scanner
		require.NoError(t, s.Scan([]byte(filler)))
		assert.ErrorContains(t, cmp.Or(s.Scan([]byte(filler+key[:border])), s.Scan([]byte(key[border:]+filler))), "send the body whole", border)
	}
}

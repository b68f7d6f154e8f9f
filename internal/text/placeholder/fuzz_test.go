package placeholder_test

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
)

var contentTypes = []string{"application/json", "application/x-www-form-urlencoded", "text/plain"}

// A request is read twice: for the names that its caller may use, and again to fill them in. Both must see the same.
func FuzzASecondReadingFindsWhatTheFirstDid(f *testing.F) {
	const field = `getSecret('~/x', {field: 'a"b'})`
	f.Add("https://a.test/"+key+"?k="+url.QueryEscape(field)+"#f", "Bearer "+key, `{"k":`+strconv.Quote(field)+`}`)
	f.Add("https://a.test/%28?a=%", "basic  "+base64.RawStdEncoding.EncodeToString([]byte("u:"+key)), "a=1&k="+url.QueryEscape(key))
	f.Add("", placeholder.Signature("/secrets/key"), key)
	f.Fuzz(func(t *testing.T, address, header, body string) {
		for _, contentType := range contentTypes {
			var names []string
			read := func(r placeholder.Request, rename bool) (placeholder.Request, error) {
				names = nil
				return placeholder.Rewrite(r, func(p placeholder.Placeholder) (string, error) {
					if rename {
						p.Path = "/secrets/renamed"
					}
					names = append(names, strings.Join([]string{p.Function, p.Path, p.Field, p.Place}, " "))
					return p.String(), nil
				})
			}
			request := placeholder.Request{URL: address, Headers: [][2]string{{"content-type", contentType}, {"authorization", header}}, Body: []byte(body)}
			same, err := read(request, false)
			if err != nil {
				require.Equal(t, placeholder.Reason, errs.ReasonOf(err))
				continue
			}
			require.Equal(t, request, same)

			renamed, err := read(request, true)
			require.NoError(t, err)
			first := slices.Clone(names)
			if _, err := read(renamed, false); err == nil {
				require.Equal(t, first, names)
			}
		}
	})
}

// The standard library plays the server.
func FuzzASecretArrivesWholeAndChangesNothingElse(f *testing.F) {
	f.Add("a b", `x&admin=1#/..?"},"é+%41`, "%")
	f.Add(`\`, key, "(")
	f.Fuzz(func(t *testing.T, before, secret, after string) {
		var paths []string
		_, err := placeholder.Replace(before+key+after, func(p placeholder.Placeholder) (string, error) {
			paths = append(paths, p.Path)
			return "", nil
		})
		if err != nil || len(paths) != 1 || paths[0] != "/secrets/key" || strings.Contains(before+after, "getSecret") {
			return
		}
		text, want := before+key+after, before+secret+after
		fill := func(r placeholder.Request) placeholder.Request {
			filled, err := placeholder.Rewrite(r, func(placeholder.Placeholder) (string, error) { return secret, nil })
			require.NoError(t, err)
			return filled
		}
		form := url.Values{"k": {text}, "z": {"1"}}.Encode()
		filled := fill(placeholder.Request{
			URL: "https://a.test/" + url.PathEscape(text) + "/z?" + form, Body: []byte(form),
			Headers: [][2]string{{"content-type", contentTypes[1]}, {"authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(text))}},
		})
		address, err := url.Parse(filled.URL)
		require.NoError(t, err)
		require.Equal(t, []any{"a.test", "/" + want + "/z", 2}, []any{address.Host, address.Path, strings.Count(address.EscapedPath(), "/")})
		for _, encoded := range []string{address.RawQuery, string(filled.Body)} {
			values, err := url.ParseQuery(encoded)
			require.NoError(t, err)
			require.Equal(t, url.Values{"k": {want}, "z": {"1"}}, values)
		}
		require.Equal(t, "Basic "+base64.StdEncoding.EncodeToString([]byte(want)), filled.Headers[1][1])

		if utf8.ValidString(text) && utf8.ValidString(secret) {
			body, err := json.Marshal(map[string]string{"k": text, "z": "1"})
			require.NoError(t, err)
			var got map[string]string
			require.NoError(t, json.Unmarshal(fill(placeholder.Request{Headers: [][2]string{{"content-type", contentTypes[0]}}, Body: body}).Body, &got))
			require.Equal(t, map[string]string{"k": want, "z": "1"}, got)
		}
	})
}

func FuzzNoBorderHidesAPlaceholderFromAScanner(f *testing.F) {
	f.Add([]byte(`a \u0067etSecret(\"\/secrets\/key\")`), uint8(4), uint8(9))
	f.Add([]byte(url.QueryEscape(key)), uint8(10), uint8(1))
	f.Fuzz(func(t *testing.T, body []byte, first, second uint8) {
		if len(body) > 4096 || !placeholder.Appears(body) {
			return
		}
		a := min(int(first), len(body))
		b := min(a+int(second), len(body))
		var s placeholder.Scanner
		require.Error(t, cmp.Or(s.Scan(body[:a]), s.Scan(body[a:b]), s.Scan(body[b:])))
	})
}

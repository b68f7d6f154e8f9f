package scrub_test

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/services/egress/scrub"
)

const secret = `sk_L1ve/+ "<é😀>"&\=9`

func setOf(secrets ...string) *scrub.Set {
	set := new(scrub.Set)
	for _, text := range secrets {
		set.Add(scrub.Prepare(text))
	}
	return set
}

func inJSON(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted[1 : len(quoted)-1])
}

// read scrubs a text that arrives in two parts.
func read(t testing.TB, set *scrub.Set, text string, border int) string {
	clean, err := io.ReadAll(set.Reader(io.MultiReader(strings.NewReader(text[:border]), strings.NewReader(text[border:]))))
	require.NoError(t, err)
	return string(clean)
}

func TestEachEncodingIsFoundAcrossEachBorder(t *testing.T) {
	set, encoded := setOf(secret), base64.StdEncoding.EncodeToString([]byte(secret))
	for _, spelling := range []string{
		secret, strings.Replace(secret, "sk", "SK", 1),
		url.QueryEscape(secret), url.PathEscape(secret), strings.ToLower(url.QueryEscape(secret)), url.QueryEscape(url.PathEscape(secret)),
		inJSON(secret), inJSON(inJSON(secret)), `\u0073k_L1ve\/+ \"<\u00e9\ud83d\ude00>\"&\\=9`, `sk_L1ve/+ "<\xc3\xa9\xf0\x9f\x98\x80>"&\\=9`,
		html.EscapeString(secret), `sk_L1ve&#x2F;+ &quot;&lt;&eacute;&#128512;&gt;&quot;&amp;\=9`,
		encoded, url.QueryEscape(encoded), base64.URLEncoding.EncodeToString([]byte(secret)),
		inJSON(html.EscapeString(secret)), html.EscapeString(inJSON(secret)), html.EscapeString(html.EscapeString(secret)), url.QueryEscape(html.EscapeString(secret)),
		url.QueryEscape(inJSON(secret)), inJSON(inJSON(html.EscapeString(secret))), strings.ReplaceAll(strings.Trim(fmt.Sprintf("%d", []byte(secret)), "[]"), " ", ", "),
		encoded[:9] + "\n" + encoded[9:], encoded[:9] + `\r\n  ` + encoded[9:], encoded[:9] + "=\r\n" + encoded[9:], encoded[:9] + "&#10;" + encoded[9:],
		base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(secret))),
		hex.EncodeToString([]byte(secret)), strings.ToUpper(hex.EncodeToString([]byte(secret))),
	} {
		text := "100% s " + spelling + " & sk_" + spelling
		const want = "100% s [REDACTED] & sk_[REDACTED]"
		require.Equal(t, want, set.String(text), spelling)
		for border := range len(text) {
			require.Equal(t, want, read(t, set, text, border), "%s at %d", spelling, border)
		}
		clean, err := io.ReadAll(iotest.OneByteReader(set.Reader(iotest.DataErrReader(strings.NewReader(text)))))
		require.NoError(t, err)
		require.Equal(t, want, string(clean))
	}
}

func TestASecretIsFoundInsideALongerEncodedText(t *testing.T) {
	for _, user := range []string{"a:", "ab:", "abc:"} {
		clean := setOf(secret).String(base64.StdEncoding.EncodeToString([]byte(user + secret + "!")))
		assert.Regexp(t, `^.{3,6}\[REDACTED\].{1,6}$`, clean)
	}
	assert.Equal(t, "\x00[REDACTED]", setOf("abc").String("\x00a\x00b\x00c"))
}

func TestBase64IsFoundWhereverItsLinesEnd(t *testing.T) {
	set := setOf(secret)
	for before := range 60 {
		var wrapped strings.Builder
		for line := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString([]byte(strings.Repeat("-", before)+secret+"--------"))), 20) {
			wrapped.WriteString(string(line) + "\r\n")
		}
		assert.Regexp(t, `^(LS0t|\s)*[^\[]{0,9}\[REDACTED\][^\[]{0,20}$`, set.String(wrapped.String()))
	}
}

func TestALineThatEndsAsASecretStartsIsNotHeldBack(t *testing.T) {
	const event = "data: tasks\n\n"
	clean, _ := io.ReadAll(setOf(secret).Reader(io.MultiReader(strings.NewReader(event), iotest.ErrReader(io.ErrUnexpectedEOF))))
	assert.Equal(t, event, string(clean))
}

func TestAShortWordIsFoundOnlyWhole(t *testing.T) {
	set, text := setOf("admin"), `{"isAdmin":1,"is_admin":1,"admins":1,"sysadmin":1,"user":"admin","q":"a%20admin\nadmin"} admin`
	for border := range len(text) {
		assert.Equal(t, `{"isAdmin":1,"is_admin":1,"admins":1,"sysadmin":1,"user":"[REDACTED]","q":"a%20[REDACTED]\n[REDACTED]"} [REDACTED]`, read(t, set, text, border))
	}
}

func TestTheLongerOfTwoSecretsWins(t *testing.T) {
	set, text := setOf("token-1", "token-12345", "x"), "token-12345 token-12 x"
	for border := range len(text) {
		assert.Equal(t, "[REDACTED] [REDACTED]2 [REDACTED]", read(t, set, text, border))
	}
}

func TestTheStartOfASecretIsKeptAtTheEndAndDroppedAtAFailure(t *testing.T) {
	assert.Equal(t, "ends sk_L1", read(t, setOf(secret), "ends sk_L1", 3))
	clean, err := io.ReadAll(setOf(secret).Reader(io.MultiReader(strings.NewReader("ends sk_L1"), iotest.ErrReader(io.ErrUnexpectedEOF))))
	assert.Equal(t, "ends ", string(clean))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestARunOfBackslashesIsNotReadInEveryWay(t *testing.T) {
	run := strings.Repeat(`\`, 60)
	assert.Equal(t, run+run+",[REDACTED]", setOf(run+"x").String(run+run+","+run+"x"))
}

func FuzzBordersChangeNothing(f *testing.F) {
	f.Add("sk_live", `a %73k_l\u0069ve &amp; %2 \ud83d\`, 5)
	f.Add(`a\\b%`, `a\\\\b%25 a\\b%`, 3)
	f.Fuzz(func(t *testing.T, secret, text string, border int) {
		set := setOf(secret)
		whole := set.String(text)
		require.Equal(t, whole, read(t, set, text, min(max(border, 0), len(text))))
		if len(secret) > 8 {
			for part := range strings.SplitSeq(whole, scrub.Mask) {
				require.NotContains(t, part, secret)
			}
		}
	})
}

func BenchmarkReader(b *testing.B) {
	set := setOf("sk_live_51H8xYzAbCdEfGhIjKlMnOpQr")
	text := strings.Repeat(`{"id":"ch_3Nq8","status":"succeeded","note":"line one\nline two","url":"https://x.test/a?b=c%20d&e=1"},`, 1000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		_, _ = io.Copy(io.Discard, set.Reader(strings.NewReader(text)))
	}
}

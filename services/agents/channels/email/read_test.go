package email

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReadTakesTheTextOfAMail(t *testing.T) {
	const mixed = `From: a@example.org
Subject: Order
Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/html; charset=utf-8

<html><head><style>p { color: red }</style></head><body><p>Fish &amp; chips</p>twice<br>please</body></html>
--b
Content-Type: application/pdf
Content-Disposition: attachment; filename="bill.pdf"
Content-Transfer-Encoding: base64

JVBERi0=
--b--
`
	const want = "Subject: Order\n\nFish & chips\ntwice\nplease\n" + `[The attachment "bill.pdf" is not shown.]`
	for _, raw := range []string{mixed, "\uFEFF" + strings.ReplaceAll(mixed, "\n", "\r\n")} {
		assert.Equal(t, want, read([]byte(raw), "desk@example.com").Text)
	}
}

func TestReadIgnoresAMailWithNoOneSender(t *testing.T) {
	for _, header := range []string{
		"From: a@example.org, b@example.org", "From: a@example.org\nFrom: b@example.org", "From: Desk@example.com", "Subject: no sender",
		`From: "a>b"@example.org`, "From: a@example.org\nPrecedence: bulk",
	} {
		assert.Empty(t, read([]byte(header+"\n\nhello"), "desk@example.com").Thread, header)
	}
}

package email

import (
	"bytes"
	"strings"
	"testing"

	"github.com/emersion/go-message/mail"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/text/markdown"
	"github.com/itx/itx/services/agents/channels"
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
	for _, raw := range []string{mixed, "\uFEFF" + strings.ReplaceAll(mixed, "\n", "\r\n")} {
		inbound := read([]byte(raw), "desk@example.com")
		assert.Equal(t, "Subject: Order\n\nFish & chips\ntwice\nplease", inbound.Text)
		assert.Equal(t, []channels.File{{Name: "bill.pdf", MediaType: "application/pdf", Size: 5, Data: []byte("%PDF-")}}, inbound.Files)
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

func TestBouncesListsAndForgedMailAreNotAnswered(t *testing.T) {
	const results = "From: a@example.org\nAuthentication-Results: "
	for header, answered := range map[string]bool{
		"From: MAILER-DAEMON@example.org":                                                          false,
		"From: a@example.org\nReturn-Path: <>":                                                     false,
		"From: a@example.org\nList-Id: <news.example.org>":                                         false,
		"From: a@example.org\nAuto-Submitted: auto-replied; owner-email=a@example.org":             false,
		"From: a@example.org\nX-Autoreply: yes":                                                    false,
		results + "mx.example.com; spf=pass smtp.mailfrom=x.example;\n dmarc=fail (p=none)":        false,
		results + "spf=fail (sender IP is 192.0.2.1); dkim=none":                                   false,
		results + "mx.example.com; dmarc=fail\nAuthentication-Results: mx.example.com; dmarc=pass": false,
		results + "mx.example.com; spf=fail; dkim=pass header.d=example.org; dmarc=pass":           true,
		"From: a@example.org\nAuto-Submitted: No":                                                  true,
	} {
		assert.Equal(t, answered, read([]byte(header+"\n\nhello"), "desk@example.com").Thread != nil, header)
	}
}

func TestAFormattedAnswerIsBothTextAndHTML(t *testing.T) {
	var written bytes.Buffer
	require.NoError(t, write(&written, mail.Header{}, markdown.Parse("**Paid** <i>")))
	assert.Regexp(t, `(?s)multipart/alternative.*text/plain.*\nPaid <i>.*text/html.*<p><strong>Paid</strong> &lt;i&gt;</p>`, written.String())
}

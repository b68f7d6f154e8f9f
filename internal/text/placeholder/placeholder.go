// Package placeholder finds and replaces the text that stands for a secret in a request.
package placeholder

import (
	"bytes"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
)

// The functions that a placeholder can name.
const (
	// GetSecret stands for a secret's material, or one field of it.
	GetSecret = "getSecret"
	// SignWebhook stands for the Standard Webhooks signature of the request, made with a secret.
	SignWebhook = "signWebhook"
)

// The places of a request where a placeholder can stand.
const (
	Headers = "headers"
	Path    = "path"
	Query   = "query"
	Body    = "body"
)

// Reason is the reason of the error for a placeholder that is malformed, or stands where none can.
const Reason errs.Reason = "bad-placeholder"

// A Placeholder is one use of a secret.
type Placeholder struct {
	Function string
	Path     string
	Field    string // dotted; empty for the whole material
	Place    string // set by [Rewrite]

	text, spelledPath string // as it was found
}

// String returns the text of p. One whose Path has not been changed is spelled as it was found.
func (p Placeholder) String() string {
	switch {
	case p.text != "" && p.Path == p.spelledPath:
		return p.text
	case p.Field == "":
		return p.Function + `("` + p.Path + `")`
	case strings.Contains(p.Field, `"`):
		return p.Function + `("` + p.Path + `", { field: '` + p.Field + `' })`
	}
	return p.Function + `("` + p.Path + `", { field: "` + p.Field + `" })`
}

// Signature returns the text of a [SignWebhook] placeholder.
func Signature(path string) string { return Placeholder{Function: SignWebhook, Path: path}.String() }

// A Fill returns the text that takes a placeholder's place.
type Fill func(Placeholder) (string, error)

func refuse(format string, args ...any) error {
	return errs.Forbidden.Errorf(format, args...).Because(Reason)
}

const quoted = `\s*(?:"([^"]*)"|'([^']*)')\s*`

var syntax = regexp.MustCompile(`^(\w+)\(` + quoted + `(?:,\s*\{\s*(?:field|"field"|'field')\s*:` + quoted + `\}\s*)?\)`)

// indexOf returns where the first placeholder of text starts, or -1.
func indexOf(text string) int {
	for from := 0; ; {
		paren := strings.IndexByte(text[from:], '(')
		if paren < 0 {
			return -1
		}
		paren += from
		for _, function := range [...]string{GetSecret, SignWebhook} {
			if strings.HasSuffix(text[:paren], function) {
				return paren - len(function)
			}
		}
		from = paren + 1
	}
}

// parse reads the placeholder that text starts with.
func parse(text string) (Placeholder, error) {
	if rest, ok := strings.CutPrefix(text, GetSecret+`("`); ok {
		// Fast path: the usual spelling needs no regular expression.
		if path, after, _ := strings.Cut(rest, `"`); strings.HasPrefix(after, ")") {
			return Placeholder{Function: GetSecret, Path: path, spelledPath: path, text: text[:len(text)-len(after)+1]}, nil
		}
	}
	parts := syntax.FindStringSubmatch(text)
	if parts == nil {
		return Placeholder{}, refuse(`the placeholder %.60q is malformed; write getSecret("/secrets/x") or getSecret("/secrets/x", { field: "a.b" })`, text)
	}
	path := parts[2] + parts[3]
	return Placeholder{Function: parts[1], Path: path, spelledPath: path, Field: parts[4] + parts[5], text: parts[0]}, nil
}

// each calls found with each placeholder of text, and where it starts.
func each(text string, found func(p Placeholder, start int) error) error {
	for done := 0; ; {
		at := indexOf(text[done:])
		if at < 0 {
			return nil
		}
		p, err := parse(text[done+at:])
		if err == nil {
			err = found(p, done+at)
		}
		if err != nil {
			return err
		}
		done += at + len(p.text)
	}
}

// Replace returns text with each placeholder replaced by what fill returns. What fill returns is not
// read again. Text that starts like a placeholder and is not one is an error.
func Replace(text string, fill Fill) (string, error) {
	var out strings.Builder
	done := 0
	err := each(text, func(p Placeholder, start int) error {
		filled, err := fill(p)
		out.WriteString(text[done:start])
		out.WriteString(filled)
		done = start + len(p.text)
		return err
	})
	if err != nil {
		return "", err
	}
	return out.String() + text[done:], nil
}

// secretReference matches the start of a placeholder whose path is that of a secret.
var secretReference = regexp.MustCompile(GetSecret + `\(\s*\\*["'](?:~|\\?/(?:[^"'\s]*/itx\\?/|itx\\?/)?secrets)\\?/`)

// Appears reports whether a body would name a secret if it were read as text, JSON or a form. Other mentions
// of a function of that name, as in source code, do not count.
func Appears(body []byte) bool {
	return namesSecret(body) || bytes.ContainsAny(body, `%+\`) && namesSecret(withoutEscapes(body))
}

// namesSecret is [Appears] for a text that is already unescaped, except perhaps for its quotes and slashes.
func namesSecret(text []byte) bool {
	at := bytes.Index(text, []byte(GetSecret))
	return at >= 0 && secretReference.Match(text[at:])
}

// withoutEscapes undoes the escapes by which a form or JSON can write a placeholder's characters.
func withoutEscapes(body []byte) []byte {
	plain := make([]byte, 0, len(body))
	for i := 0; i < len(body); i++ {
		c, digits := body[i], 0
		switch {
		case c == '+':
			c = ' '
		case c == '%':
			digits = i + len("%")
		case c != '\\':
		case bytes.HasPrefix(body[i:], []byte(`\u00`)):
			digits = i + len(`\u00`)
		case i+1 < len(body) && strings.IndexByte("nrtf", body[i+1]) >= 0:
			c, i = ' ', i+1
		}
		var decoded [1]byte
		if digits > 0 && digits+2 <= len(body) {
			if _, err := hex.Decode(decoded[:], body[digits:digits+2]); err == nil {
				c, i = decoded[0], digits+1
			}
		}
		plain = append(plain, c)
	}
	return plain
}

// scanWindow is longer than the start of any placeholder that names a secret.
const scanWindow = 4096

// A Scanner watches a streamed body, which cannot take secrets. The zero value is ready.
type Scanner struct{ tail []byte }

// Scan returns an error if a placeholder appears in the body with its next chunk, which must then not be sent.
func (s *Scanner) Scan(chunk []byte) error {
	s.tail = append(s.tail, chunk[:min(len(chunk), scanWindow)]...)
	if Appears(s.tail) || len(chunk) > scanWindow && Appears(chunk) {
		return refuse("a streamed body cannot take a secret; send the body whole, as a string, or put the placeholder in a header")
	}
	last := s.tail
	if len(chunk) > scanWindow {
		last = chunk
	}
	s.tail = append(s.tail[:0], last[max(len(last)-scanWindow, 0):]...)
	return nil
}

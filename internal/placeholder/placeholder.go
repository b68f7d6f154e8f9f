// Package placeholder parses the text that stands for a secret in a request.
package placeholder

import (
	"regexp"
	"strings"

	"github.com/itx/itx/internal/errs"
)

// The functions that a placeholder can name.
const (
	// GetSecret stands for a secret's material, or one field of it.
	GetSecret = "getSecret"
	// SignWebhook stands for the Standard Webhooks signature of the request, made with a secret.
	SignWebhook = "signWebhook"
)

// A Placeholder is one use of a secret.
type Placeholder struct {
	Function string
	Path     string
	Field    string // dotted; empty for the whole material
}

// Signature returns the text of a [SignWebhook] placeholder.
func Signature(path string) string { return SignWebhook + `("` + path + `")` }

const quoted = `\s*(?:"([^"]*)"|'([^']*)')\s*`

var (
	opening = regexp.MustCompile(GetSecret + `\(|` + SignWebhook + `\(`)
	whole   = regexp.MustCompile(`^(\w+)\(` + quoted + `(?:,\s*\{\s*(?:field|"field"|'field')\s*:` + quoted + `\}\s*)?\)`)
)

// Replace returns text with each placeholder replaced by what fill returns. What fill returns is not
// read again. Text that starts like a placeholder and is not one is an error.
func Replace(text string, fill func(Placeholder) (string, error)) (string, error) {
	if !strings.Contains(text, GetSecret) && !strings.Contains(text, SignWebhook) {
		return text, nil
	}
	var out strings.Builder
	for {
		at := opening.FindStringIndex(text)
		if at == nil {
			return out.String() + text, nil
		}
		parts := whole.FindStringSubmatch(text[at[0]:])
		if parts == nil {
			return "", errs.BadRequest.Errorf(`the placeholder %.60q is malformed; write getSecret("/secrets/x") or getSecret("/secrets/x", { field: "a.b" })`, text[at[0]:])
		}
		filled, err := fill(Placeholder{Function: parts[1], Path: parts[2] + parts[3], Field: parts[4] + parts[5]})
		if err != nil {
			return "", err
		}
		out.WriteString(text[:at[0]])
		out.WriteString(filled)
		text = text[at[0]+len(parts[0]):]
	}
}

// Paths returns the paths of the secrets that text names.
func Paths(text string) ([]string, error) {
	var paths []string
	_, err := Replace(text, func(p Placeholder) (string, error) {
		paths = append(paths, p.Path)
		return "", nil
	})
	return paths, err
}

var attempt = regexp.MustCompile(GetSecret + `\(\s*\\*["'](?:\\?/secrets|~)\\?/`)

// Appears reports whether text, which may be quoted as JSON is, names a secret.
func Appears(text []byte) bool { return attempt.Match(text) }

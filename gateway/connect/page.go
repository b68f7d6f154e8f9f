package connect

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"net/http"
	"strings"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/errs"
)

//go:embed page.css
var style string

// A fragment is HTML in which all text is escaped.
type fragment string

// markup formats HTML. Each argument that is not a fragment is text.
func markup(format string, args ...any) fragment {
	for i, arg := range args {
		if _, safe := arg.(fragment); !safe {
			args[i] = html.EscapeString(fmt.Sprint(arg))
		}
	}
	return fragment(fmt.Sprintf(format, args...))
}

// receiver names whoever gets an account.
func receiver(c *egressv1.Consent) fragment {
	if c.GetContext() == "" {
		return markup("the project <b>%s</b>", c.GetProject())
	}
	return markup("<b>%s</b> in the project <b>%s</b>", c.GetContext(), c.GetProject())
}

func details(c *egressv1.Consent) fragment {
	return markup("<dl><dt>Access</dt><dd>%s</dd><dt>Used only at</dt><dd>%s</dd><dt>Stored as</dt><dd>%s</dd></dl>",
		cmp.Or(strings.Join(c.GetScopes(), ", "), "What the provider gives by default"), strings.Join(c.GetOrigins(), ", "), c.GetPath())
}

// A page answers a request, or writes nothing and returns the error to show.
type page func(http.ResponseWriter, *http.Request) error

func (p page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sum := sha256.Sum256([]byte(style))
	w.Header().Set("Content-Security-Policy", "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; style-src 'sha256-"+base64.StdEncoding.EncodeToString(sum[:])+"'")
	w.Header().Set("Referrer-Policy", "same-origin") // The URL has the link, or the provider's code.
	w.Header().Set("Cache-Control", "no-store")
	if err := p(w, r); err != nil {
		visible := errs.From(err)
		write(w, visible.Code.HTTPStatus(), "Nothing was connected", markup(`<p class="error">%s.</p>`, visible.Message))
	}
}

func write(w http.ResponseWriter, status int, title string, body fragment) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	whole := markup(`<!doctype html><html lang="en"><meta name="viewport" content="width=device-width"><meta name="robots" content="noindex">`+
		`<title>%[1]s</title><style>%[2]s</style><main><h1>%[1]s</h1>%[3]s</main></html>`, title, fragment(style), body)
	_, _ = io.WriteString(w, string(whole)) //nolint:gosec // markup has escaped it.
}

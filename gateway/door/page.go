package door

import (
	"fmt"
	"html"
	"net/http"

	"github.com/itx/itx/internal/wire/errs"
)

const errorPage = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%[1]s · itx</title>
<link rel="stylesheet" href="/console/main.css">
<main class="door"><div class="card"><h1>%[1]s</h1><p role="alert">%[2]s</p><p><a href="/">Go to the console</a></p></div></main>
`

// WriteErrorPage is [WriteError] for a person whose browser was sent to a route.
func WriteErrorPage(w http.ResponseWriter, title string, err error) {
	visible := errs.From(err)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; frame-ancestors 'none'")
	w.WriteHeader(visible.Code.HTTPStatus())
	_, _ = fmt.Fprintf(w, errorPage, html.EscapeString(title), html.EscapeString(visible.Message)) //nolint:gosec // Both are escaped.
}

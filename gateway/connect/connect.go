// Package connect is the door at /connect: the pages on which a person connects an account at an OAuth provider.
// A request has no token. The link is the authority, and a cookie ties it to one browser.
package connect

import (
	"cmp"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/itx/itx/gateway/door"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/names/connecturl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

const (
	cookieName = "itx_connect"
	// cookieLife is as long as a link can last.
	cookieLife = 7 * 24 * time.Hour
)

type pages struct {
	consent   egressv1.ConsentServiceClient
	publicURL string
}

// New returns the door. publicURL may be empty.
func New(conn grpc.ClientConnInterface, publicURL string) http.Handler {
	p := pages{egressv1.NewConsentServiceClient(conn), strings.TrimSuffix(publicURL, "/")}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+connecturl.Document, p.document)
	mux.Handle("GET "+connecturl.Callback, page(p.finish))
	mux.Handle("GET "+connecturl.Prefix+"{link}", page(p.open))
	// Only the page's own button goes on, so no one is sent to a provider without having been told where the account goes.
	mux.Handle("POST "+connecturl.Prefix+"{link}", http.NewCrossOriginProtection().Handler(page(p.begin)))
	mux.HandleFunc("/", door.NoRoute)
	return mux
}

func (p pages) document(w http.ResponseWriter, r *http.Request) {
	if p.publicURL == "" {
		door.NoRoute(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, string(value.Of(connecturl.Metadata(p.publicURL)))) // A client that has gone needs no answer.
}

func (p pages) cookie() *http.Cookie {
	c := &http.Cookie{Name: cookieName, Path: connecturl.Prefix, MaxAge: int(cookieLife.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode} //nolint:gosec // Secure under https.
	if strings.HasPrefix(p.publicURL, "https://") {
		// With this prefix, an app on a subdomain cannot set it.
		c.Name, c.Path, c.Secure = "__Host-"+cookieName, "/", true
	}
	return c
}

func (p pages) browser(r *http.Request) string {
	if c, err := r.Cookie(p.cookie().Name); err == nil {
		return door.ValidText(c.Value)
	}
	return ""
}

// open shows what a link would connect. It changes nothing, since chat apps fetch the links that they show.
func (p pages) open(w http.ResponseWriter, r *http.Request) error {
	cookie := p.cookie() //nolint:gosec // That sets its attributes.
	cookie.Value = cmp.Or(p.browser(r), rand.Text())
	reply, err := p.consent.OpenLink(r.Context(), &egressv1.OpenLinkRequest{Link: door.ValidText(r.PathValue("link")), Browser: cookie.Value})
	if err != nil {
		return err
	}
	http.SetCookie(w, cookie)
	c := reply.GetConsent()
	body := markup("<p>You will sign in at <b>%s</b>, and give %s the use of that account.</p>", c.GetProvider(), receiver(c)) + details(c)
	if c.GetReplaces() {
		body += "<p>It takes the place of the one that is connected there now.</p>"
	}
	body += markup(`<p>Go on only if you asked for this link, or trust whoever sent it.</p><form method="post"><button>Continue to %s</button></form>`, c.GetProvider())
	write(w, http.StatusOK, "Connect your account", body)
	return nil
}

func (p pages) begin(w http.ResponseWriter, r *http.Request) error {
	if p.browser(r) == "" {
		return errs.Forbidden.Errorf("this browser did not keep the page's cookie; allow cookies, and open the link again")
	}
	reply, err := p.consent.BeginConsent(r.Context(), &egressv1.BeginConsentRequest{Link: door.ValidText(r.PathValue("link")), Browser: p.browser(r)})
	if err == nil {
		http.Redirect(w, r, reply.GetAuthorizeUrl(), http.StatusSeeOther)
	}
	return err
}

func (p pages) finish(w http.ResponseWriter, r *http.Request) error {
	get := func(name string) string { return door.ValidText(r.URL.Query().Get(name)) }
	reply, err := p.consent.FinishConsent(r.Context(), &egressv1.FinishConsentRequest{
		Browser: p.browser(r), State: get("state"), Code: get("code"), Issuer: get("iss"), Error: strings.TrimSpace(get("error") + " " + get("error_description")),
	})
	if err != nil {
		return err
	}
	c := reply.GetConsent()
	write(w, http.StatusOK, "Connected", markup("<p>Your account at <b>%s</b> is connected to %s. You can close this page.</p>", c.GetProvider(), receiver(c)))
	return nil
}

package console

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/itx/itx/gateway/door"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// CallbackPath is where the provider sends a browser back to.
	CallbackPath = "/console/oidc/callback"
	// attemptLife is how long a person may take at the provider.
	attemptLife = 15 * time.Minute
)

// HandleProvider adds the routes by which people sign in through the operator's provider. A sign-in ends at a
// sign-in link, which the console's page trades for a session like any other.
func HandleProvider(mux *http.ServeMux, sessions *Sessions, config OIDC, log *slog.Logger) {
	mux.HandleFunc("GET /console/oidc", func(w http.ResponseWriter, _ *http.Request) {
		door.WriteJSON(w, http.StatusOK, map[string]string{"issuer": config.Issuer})
	})
	if config.Issuer != "" {
		p := &provider{sessions, newRelyingParty(config), log}
		mux.Handle("GET /console/oidc/start", p.page(p.start))
		mux.Handle("GET "+CallbackPath, p.page(p.finish))
	}
}

type provider struct {
	sessions *Sessions
	party    *relyingParty
	log      *slog.Logger
}

// page returns a handler that sends the browser where step says, or shows why it cannot.
func (p *provider) page(step func(http.ResponseWriter, *http.Request, *url.URL) (next string, _ error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Referrer-Policy", "no-referrer")
		origin, err := p.sessions.origin(r)
		var next string
		if err == nil {
			next, err = step(w, r, origin)
		}
		if err != nil {
			p.log.Warn("a sign-in was refused", "error", err)
			door.WriteErrorPage(w, "You are not signed in", err)
			return
		}
		http.Redirect(w, r, next, http.StatusSeeOther)
	}
}

// attemptCookie returns the cookie that ties an attempt to a browser. The provider's redirect must bring it along.
func attemptCookie(origin *url.URL, state, text string, life time.Duration) *http.Cookie {
	cookie := cookieAt(origin, "itx-oidc-"+state, text, life) //nolint:gosec // That sets its attributes.
	cookie.SameSite = http.SameSiteLaxMode
	return cookie
}

func (p *provider) start(w http.ResponseWriter, r *http.Request, origin *url.URL) (string, error) {
	a := attempt{state: rand.Text(), nonce: rand.Text(), verifier: oauth2.GenerateVerifier(), callback: origin.String() + CallbackPath}
	next, err := p.party.authorizeURL(r.Context(), a)
	if err != nil {
		return "", err
	}
	kept := url.Values{"nonce": {a.nonce}, "verifier": {a.verifier}, "project": {fmt.Sprintf("%.64s", r.URL.Query().Get("project"))}}
	http.SetCookie(w, attemptCookie(origin, a.state, kept.Encode(), attemptLife))
	return next, nil
}

func (p *provider) finish(w http.ResponseWriter, r *http.Request, origin *url.URL) (string, error) {
	reply := r.URL.Query()
	spent := attemptCookie(origin, reply.Get("state"), "", -time.Second)
	kept, _ := url.ParseQuery(onlyCookie(r, spent.Name)) // What does not parse has no nonce.
	a := attempt{state: reply.Get("state"), nonce: kept.Get("nonce"), verifier: kept.Get("verifier"), callback: origin.String() + CallbackPath}
	if a.nonce == "" {
		return "", errs.Unauthenticated.Errorf("this sign-in was not begun in this browser, or took too long: its state is unknown")
	}
	http.SetCookie(w, spent)
	who, err := p.party.identify(r.Context(), a, reply)
	if err != nil {
		return "", err
	}
	link, err := p.sessions.keyrings.SignInPerson(r.Context(), &registryv1.SignInPersonRequest{
		Email: who.Email, Groups: who.Groups, Prefer: strings.ToValidUTF8(kept.Get("project"), ""),
	})
	return SignInLink(origin.String(), link.GetCode()), err
}

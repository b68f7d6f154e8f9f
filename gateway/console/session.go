package console

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/itx/itx/gateway/door"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/weborigin"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
)

// maxSignInBytes bounds the one body that is read for a caller with no token.
const maxSignInBytes = 1 << 10

// Sessions keeps the console's session in a cookie, and decides which requests may use that.
//
// SameSite is not enough: tenants' pages may be served from the same site, and so may other programs' from
// other ports. So the cookie counts only at one of the console's own hosts, in a request that the browser
// says came from that very origin. A server at another port of the host is sent the cookie too, and can say
// anything. So the cookie is only half of the session's token, and the page sends the other half, its key.
type Sessions struct {
	authority registryv1.AuthorityServiceClient
	keyrings  registryv1.KeyringServiceClient
	public    *url.URL // nil without a public URL
}

// NewSessions returns the sessions of the console at publicURL, which may be empty, at any IP address and at localhost.
func NewSessions(conn grpc.ClientConnInterface, publicURL string) (*Sessions, error) {
	s := &Sessions{authority: registryv1.NewAuthorityServiceClient(conn), keyrings: registryv1.NewKeyringServiceClient(conn)}
	if publicURL == "" {
		return s, nil
	}
	public, err := url.Parse(publicURL)
	if err != nil || public.Host == "" || public.Scheme != "http" && public.Scheme != "https" {
		return nil, fmt.Errorf("--public-url must be like https://itx.example.com, not %q", publicURL)
	}
	s.public = weborigin.Of(public.Scheme, public.Host)
	return s, nil
}

// SignInLink returns the link that has a sign-in code. The code is in the fragment, which no proxy logs and no
// preview of the link uses up.
func SignInLink(base, code string) string { return strings.TrimRight(base, "/") + "/#sign-in=" + code }

// Origin implements the gateway's door.Sessions.
func (s *Sessions) Origin(r *http.Request) (string, error) {
	origin, err := s.origin(r)
	if err != nil {
		return "", err
	}
	return origin.String(), nil
}

// origin returns the console's origin for a request that need not come from its pages. A proxy may have put its own
// Host in place of the sender's.
func (s *Sessions) origin(r *http.Request) (*url.URL, error) {
	origin, err := s.consoleOrigin(r)
	if s.public != nil && (err != nil || r.Header.Get("X-Forwarded-For")+r.Header.Get("X-Forwarded-Proto")+r.Header.Get("Forwarded") != "") {
		return s.public, nil //nolint:nilerr // The public URL stands in for a Host that is not the console's.
	}
	return origin, err
}

// consoleOrigin returns the origin that a request was sent to, if it is one of the console's. Nobody else can
// have a page at an IP address or at localhost, as they can at a name that they point here.
func (s *Sessions) consoleOrigin(r *http.Request) (*url.URL, error) {
	if s.public != nil && *weborigin.Of(s.public.Scheme, r.Host) == *s.public {
		return s.public, nil
	}
	origin := weborigin.Of("http", r.Host)
	if r.TLS != nil {
		origin = weborigin.Of("https", r.Host)
	}
	if _, err := netip.ParseAddr(origin.Hostname()); err != nil && origin.Hostname() != "localhost" {
		return nil, errs.Forbidden.Errorf("the console is not served at the host %.100q; use the server's IP address, or name the host in --public-url", r.Host).
			Because("foreign-host")
	}
	return origin, nil
}

// sameOrigin returns the console's origin, or an error unless one of the console's own pages sent the request.
func (s *Sessions) sameOrigin(r *http.Request) (*url.URL, error) {
	origin, err := s.consoleOrigin(r)
	if err != nil {
		return nil, err
	}
	// A GET has no Origin, and a page that is not in a secure context sends no Sec-Fetch-Site.
	site, from := r.Header.Get("Sec-Fetch-Site"), cmp.Or(r.Header.Get("Origin"), r.Referer())
	isFrom := func(origin *url.URL) bool { return origin != nil && strings.HasPrefix(from+"/", origin.String()+"/") }
	switch {
	case site != "" && site != "same-origin":
	case isFrom(origin), from == "" && site != "":
		return origin, nil
	case isFrom(s.public): // A proxy has put its own Host in place of the browser's.
		return s.public, nil
	}
	return nil, errs.Forbidden.Errorf(`only the console's own pages at %s may use its session; send "Authorization: Bearer TOKEN"`, origin).Because("foreign-origin")
}

const (
	cookieName = "itx-session"
	// The session's key comes in keyHeader, or from a WebSocket, which cannot set one, in a subprotocol after keyProtocol.
	keyHeader   = "Itx-Session-Key"
	keyProtocol = "session."
)

// cookieAt returns a cookie of an origin. Its name has the port, since a browser keeps cookies by host alone.
func cookieAt(origin *url.URL, name, text string, life time.Duration) *http.Cookie {
	cookie := &http.Cookie{Name: name, Value: text, Path: "/", MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode} //nolint:gosec // It is Secure wherever it can be.
	if port := origin.Port(); port != "" {
		cookie.Name += "-" + port
	}
	if origin.Scheme == "https" {
		// The prefix keeps a sibling host from setting it.
		cookie.Name, cookie.Secure = "__Host-"+cookie.Name, true
	}
	return cookie
}

// onlyCookie returns the text of a cookie, or "". A second cookie of the name is a sibling host's, so neither counts.
func onlyCookie(r *http.Request, name string) string {
	if cookies := r.CookiesNamed(name); len(cookies) == 1 {
		return cookies[0].Value
	}
	return ""
}

// tokenAt returns the token of a request's session, or "" if either half is missing.
func tokenAt(origin *url.URL, r *http.Request) string {
	cookie, key := onlyCookie(r, cookieAt(origin, cookieName, "", 0).Name), cmp.Or(r.Header.Get(keyHeader), door.Subprotocol(r, keyProtocol))
	if cookie == "" || key == "" {
		return ""
	}
	return cookie + key
}

// Authorization implements the gateway's door.Sessions.
func (s *Sessions) Authorization(w http.ResponseWriter, r *http.Request, given string) (string, error) {
	if given != "" || !strings.Contains(strings.Join(r.Header["Cookie"], ";"), cookieName) {
		return given, nil
	}
	origin, err := s.sameOrigin(r)
	if err != nil {
		return "", err
	}
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	return "Bearer " + tokenAt(origin, r), nil
}

// SignIn trades the code of a sign-in link for a session, in place of any that the browser has. It replies with the key.
func (s *Sessions) SignIn(w http.ResponseWriter, r *http.Request) error {
	origin, err := s.sameOrigin(r)
	if err != nil {
		return err
	}
	request := new(registryv1.OpenSessionRequest)
	content, err := io.ReadAll(io.LimitReader(r.Body, maxSignInBytes))
	if err == nil {
		err = apijson.Unmarshal(content, request)
	}
	if err != nil {
		return err
	}
	session, err := s.authority.OpenSession(r.Context(), request)
	if err != nil {
		return err
	}
	_ = s.end(origin, r) // The browser forgets the old one anyway, and the link cannot be used again.
	http.SetCookie(w, cookieAt(origin, cookieName, session.GetToken(), time.Until(session.GetExpiresAt().AsTime())))
	door.WriteJSON(w, http.StatusOK, map[string]string{"key": session.GetKey()})
	return nil
}

// SignOut ends the browser's session, and removes its cookie.
func (s *Sessions) SignOut(w http.ResponseWriter, r *http.Request) error {
	origin, err := s.sameOrigin(r)
	if err == nil {
		err = s.end(origin, r)
	}
	if err == nil {
		http.SetCookie(w, cookieAt(origin, cookieName, "", -time.Second))
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (s *Sessions) end(origin *url.URL, r *http.Request) (err error) {
	if token := tokenAt(origin, r); token != "" {
		_, err = s.authority.CloseSession(r.Context(), &registryv1.CloseSessionRequest{Token: token})
	}
	return err
}

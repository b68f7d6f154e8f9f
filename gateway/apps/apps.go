// Package apps is the door of exposed capabilities. Each is served on a host of its own, so that it has its own origin.
package apps

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/itx/itx/gateway/door"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/apphost"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// maxVisitBytes bounds the body of a request to an app.
	maxVisitBytes = 8 << 20
	shareCookie   = "itx_share"
)

// hopHeaders belong to one connection, and pass in neither direction.
var hopHeaders = []string{"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade"}

// New returns a handler that serves the hosts that match a pattern, and gives the others to next. Visitors need no
// token, so it has a budget apart from the doors that take one. A streamed response ends when draining does.
func New(draining context.Context, conn grpc.ClientConnInterface, hosts *apphost.Pattern, next http.Handler) http.Handler {
	client, budget := registryv1.NewIngressServiceClient(conn), door.NewBudget(conn)
	return door.Handler(func(w http.ResponseWriter, r *http.Request) error {
		contextID, app, ok := hosts.Match(r.Host)
		if !ok {
			next.ServeHTTP(w, r)
			return nil
		}
		v := visit{w: w, r: r, origin: hosts.Origin(contextID, app), secure: hosts.Secure()}
		if v.redirectLink() {
			return nil
		}
		body, done, err := budget.Read(w, r, maxVisitBytes, door.Named(contextID))
		defer done()
		if err != nil {
			return err
		}
		if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
			return errs.BadRequest.Errorf("an app takes no WebSocket; stream a response, such as server-sent events")
		}
		return v.answer(draining, client, v.request(contextID, app, body))
	})
}

// A visit is one request to an app.
type visit struct {
	w      http.ResponseWriter
	r      *http.Request
	origin string
	secure bool
}

func (v visit) cookieName() string {
	if v.secure {
		return "__Host-" + shareCookie
	}
	return shareCookie
}

// isOwnCookie reports whether a cookie's text starts with a name that itx keeps for itself.
func isOwnCookie(text string) bool {
	name := strings.TrimPrefix(strings.ToLower(strings.TrimLeft(text, " \t=")), "__host-")
	return strings.HasPrefix(name, "itx_") || strings.HasPrefix(name, "itx-")
}

// withoutShare returns the request's URL, without the token of a shared link.
func (v visit) withoutShare() string {
	address := *v.r.URL
	address.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(address.RawQuery, "&"), func(pair string) bool {
		return strings.HasPrefix(pair, apphost.ShareParameter+"=")
	}), "&")
	return v.origin + address.RequestURI()
}

// redirectLink answers a browser that opens a shared link, and reports whether it did. It moves the link's token
// into a cookie, where the app's page cannot read it.
func (v visit) redirectLink() bool {
	share := v.r.URL.Query().Get(apphost.ShareParameter)
	if share == "" || v.r.Method != http.MethodGet || !strings.Contains(v.r.Header.Get("Accept"), "text/html") {
		return false
	}
	http.SetCookie(v.w, &http.Cookie{Name: v.cookieName(), Value: share, Path: "/", HttpOnly: true, Secure: v.secure, SameSite: http.SameSiteLaxMode}) //nolint:gosec // It is Secure wherever TLS is.
	v.w.Header().Set("Cache-Control", "no-store")
	v.w.Header().Set("Referrer-Policy", "no-referrer")
	http.Redirect(v.w, v.r, v.withoutShare(), http.StatusSeeOther) //nolint:gosec // To the app's own origin.
	return true
}

// share returns the token of a shared link, from the URL or the cookie. Other apps are of the same site, so the
// cookie counts only in the app's own requests and in top-level navigation.
func (v visit) share() string {
	if share := v.r.URL.Query().Get(apphost.ShareParameter); share != "" {
		return share
	}
	header := v.r.Header
	site, origin := header.Get("Sec-Fetch-Site"), header.Get("Origin")
	own := site == "same-origin" || site == "" && (origin == "" || origin == v.origin)
	if cookie, err := v.r.Cookie(v.cookieName()); err == nil && (own || v.r.Method == http.MethodGet && header.Get("Sec-Fetch-Dest") == "document") {
		return cookie.Value
	}
	return ""
}

// request returns what the app is to see: no cookie of itx's, and no hop-by-hop header.
func (v visit) request(contextID, app string, body []byte) *registryv1.VisitRequest {
	request := &registryv1.VisitRequest{
		Context: contextID, App: app, Method: v.r.Method, Url: strings.ToValidUTF8(v.withoutShare(), "\uFFFD"), Share: strings.ToValidUTF8(v.share(), ""),
	}
	if v.r.Method != http.MethodGet && v.r.Method != http.MethodHead {
		request.Body = body
	}
	for name, values := range v.r.Header {
		switch name {
		case "Cookie":
			kept := slices.DeleteFunc(strings.Split(strings.Join(values, "; "), ";"), isOwnCookie)
			if len(kept) == 0 {
				continue
			}
			values = []string{strings.TrimSpace(strings.Join(kept, ";"))}
		case "Authorization":
			values = values[:1]
			if scheme, token, _ := strings.Cut(values[0], " "); strings.EqualFold(scheme, "Bearer") {
				request.Token = strings.ToValidUTF8(strings.TrimSpace(token), "\uFFFD")
			}
		}
		for _, text := range values {
			if !slices.Contains(hopHeaders, name) {
				request.Headers = append(request.Headers, name, strings.ToValidUTF8(text, "\uFFFD"))
			}
		}
	}
	return request
}

// answer returns an error only while nothing has been written.
func (v visit) answer(draining context.Context, client registryv1.IngressServiceClient, request *registryv1.VisitRequest) error {
	ctx, cancel := context.WithCancel(v.r.Context())
	defer cancel()
	stream, err := client.Visit(ctx, request)
	if err != nil {
		return err
	}
	part, err := stream.Recv()
	if err != nil {
		return err
	}
	if status := part.GetStatus(); status < 200 || status > 599 {
		return errs.CapabilityError.Errorf("the app answered with the status %d, which is not from 200 to 599", status)
	}
	v.writeHead(part)
	if v.r.Method == http.MethodHead {
		return nil // A body with no end would keep the connection from its next request.
	}
	defer context.AfterFunc(draining, cancel)()
	for {
		if _, err := v.w.Write(part.GetData()); err != nil || part.GetLast() { //nolint:gosec // The app's own page, on its own origin.
			return nil //nolint:nilerr // The visitor has gone, or the status allows no body.
		}
		_ = http.NewResponseController(v.w).Flush() // The next write fails too.
		if part, err = stream.Recv(); err != nil {
			panic(http.ErrAbortHandler) // A body that broke off must not seem whole.
		}
	}
}

// writeHead leaves out the cookies that are itx's, and keeps the others to the app's own host.
func (v visit) writeHead(head *registryv1.VisitResponse) {
	header := v.w.Header()
	for pair := range slices.Chunk(head.GetHeaders(), 2) {
		name, text := http.CanonicalHeaderKey(pair[0]), pair[1]
		if name == "Set-Cookie" {
			parts := strings.Split(text, ";")
			attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
				key, _, _ := strings.Cut(attribute, "=")
				return strings.EqualFold(strings.TrimSpace(key), "domain")
			})
			text = strings.Join(parts[:1+len(attributes)], ";")
			if isOwnCookie(text) {
				continue
			}
		}
		if name != "Content-Length" && !slices.Contains(hopHeaders, name) {
			header.Add(name, text)
		}
	}
	if header.Get("Content-Type") == "" {
		header["Content-Type"] = nil // The server would guess, and take a user's upload for a page.
	}
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Origin-Agent-Cluster", "?1")
	v.w.WriteHeader(int(head.GetStatus()))
}

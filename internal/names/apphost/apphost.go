// Package apphost names the origins on which exposed capabilities are served.
package apphost

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/itx/itx/internal/names/ident"
)

// ShareParameter is the query parameter that carries a shared link's sealed expiry time.
const ShareParameter = "itx-share"

// A Pattern is a URL such as "https://*.apps.example.com", whose star stands for an app's label.
type Pattern struct {
	scheme string
	domain string // with its first dot
	port   string // with its colon, or empty
}

var wildcard = regexp.MustCompile(`^\*(\.[a-z0-9_-]+)+(:\d+)?$`)

// Parse reads a pattern.
func Parse(text string) (*Pattern, error) {
	u, err := url.Parse(strings.TrimSuffix(strings.ToLower(text), "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.String() != u.Scheme+"://"+u.Host ||
		!wildcard.MatchString(u.Host) {
		return nil, fmt.Errorf(`%q must be a URL such as "https://*.apps.example.com", with no path`, text)
	}
	return &Pattern{u.Scheme, u.Hostname()[1:], u.Host[len(u.Hostname()):]}, nil
}

// Secure reports whether browsers reach the apps over TLS.
func (p *Pattern) Secure() bool { return p.scheme == "https" }

// App returns the name of the app at a path: the path's last segment, for people to read, and a hash of the whole path.
func App(path []string) string {
	hash := sha256.Sum256([]byte(strings.Join(path, "\n")))
	hint := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(path[len(path)-1]))
	return strings.TrimPrefix(fmt.Sprintf("%.12s-%s", hint, hex.EncodeToString(hash[:8])), "-")
}

// Origin returns the origin of a context's app.
func (p *Pattern) Origin(context, app string) string {
	return p.scheme + "://" + app + "-" + ident.Key(context) + p.domain + p.port
}

// Match returns the context and the app that a request's host names, if it names any.
func (p *Pattern) Match(host string) (context, app string, ok bool) {
	host, _, _ = strings.Cut(host, ":")
	label, ok := strings.CutSuffix(strings.ToLower(host), p.domain)
	dash := strings.LastIndexByte(label, '-')
	if !ok || dash < 0 || strings.Contains(label, ".") {
		return "", "", false
	}
	context, ok = ident.OfKey(label[dash+1:])
	return context, label[:dash], ok
}

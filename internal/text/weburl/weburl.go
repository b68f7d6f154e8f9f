// Package weburl gives URLs, origins and hosts one spelling each, so that what pins and rules judge is
// what is dialed.
package weburl

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"github.com/itx/itx/internal/wire/errs"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// Parse reads an http or https URL; ws and wss stand for those. The result has its host normalised, and no
// default port, dot segment or fragment. An error does not quote the text, which may hold a secret.
func Parse(text string) (*url.URL, error) { return Resolve(nil, text) }

// Resolve is [Parse] for a reference from base, which may be nil.
func Resolve(base *url.URL, text string) (*url.URL, error) {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "#")
	u, err := url.Parse(escape(text))
	if err != nil {
		return nil, errs.BadRequest.Errorf("the URL is malformed: %v", errors.Unwrap(err))
	}
	if base != nil {
		u = base.ResolveReference(u)
	} else if strings.Contains(u.Path, "/.") {
		u = u.ResolveReference(u)
	}
	if secure, ok := strings.CutPrefix(u.Scheme, "ws"); ok {
		u.Scheme = "http" + secure
	}
	switch {
	case defaultPorts[u.Scheme] == "" || u.Host == "":
		return nil, errs.BadRequest.Errorf(`the URL must start with "https://" or "http://" and a host`)
	case u.User != nil:
		return nil, errs.BadRequest.Errorf("the URL has a user or a password; send them as Basic auth in the Authorization header")
	case u.Path == "":
		u.Path = "/"
	}
	host, err := Host(u.Hostname())
	if err != nil {
		return nil, err
	}
	port, err := CleanPort(Port(u))
	u.Host = net.JoinHostPort(host, port)
	if port == defaultPorts[u.Scheme] {
		u.Host = strings.TrimSuffix(u.Host, ":"+port)
	}
	return u, err
}

// escape percent-encodes what may not stand in a request line. net/url would leave such bytes in a query,
// and for one in a path would encode the whole path anew, which turns %2F into a slash.
func escape(text string) string {
	const digits = "0123456789ABCDEF"
	var out []byte
	done := 0
	path, _, _ := strings.Cut(text, "?")
	for i := range len(text) {
		stray := text[i] == '%' && i < len(path) && (i+3 > len(path) || strings.Trim(path[i+1:i+3], digits+"abcdef") != "")
		if c := text[i]; stray || c <= ' ' || c >= 0x7f || strings.IndexByte("\"<>\\^`{|}", c) >= 0 {
			out = append(append(out, text[done:i]...), '%', digits[c>>4], digits[c&15])
			done = i + 1
		}
	}
	return string(out) + text[done:]
}

// hostNames converts names to ASCII. It allows the underscores that real hosts have.
var hostNames = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.BidiRule())

// Host returns a name in lower-case ASCII with no final dot, or an IP address in its usual form.
func Host(text string) (string, error) {
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return addr.Unmap().String(), nil
	}
	name, err := hostNames.ToASCII(text)
	name = strings.TrimSuffix(name, ".")
	invalid := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && !strings.ContainsRune("-_.", r)
	}
	if err != nil || strings.ContainsFunc(name, invalid) || strings.Contains("."+name+".", "..") {
		return "", errs.BadRequest.Errorf("%.100q is not a host's name or address", text)
	}
	// Some resolvers read 2130706433 and 0x7f.1 as addresses, which no rule would have matched.
	if last := name[strings.LastIndexByte(name, '.')+1:]; strings.Trim(last, "0123456789") == "" || strings.HasPrefix(last, "0x") {
		if _, err := netip.ParseAddr(name); err != nil {
			return "", errs.BadRequest.Errorf("the host %.100q ends in a number; write an IPv4 address as four decimal numbers", text)
		}
	}
	return name, nil
}

// Port returns a URL's port, or that of its scheme.
func Port(u *url.URL) string { return cmp.Or(u.Port(), defaultPorts[u.Scheme]) }

// CleanPort returns a port with no leading zeros.
func CleanPort(text string) (string, error) {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil || n == 0 {
		return "", errs.BadRequest.Errorf("the port %.20q must be a number from 1 to 65535", text)
	}
	return strconv.FormatUint(n, 10), nil
}

// Origin returns the origin of a URL that [Parse] returned.
func Origin(u *url.URL) string { return u.Scheme + "://" + u.Host }

// ParseOrigin reads an origin, such as "https://api.example.com".
func ParseOrigin(text string) (string, error) {
	u, err := Parse(text)
	if err != nil {
		return "", errs.From(err).Prefixf("the origin %.200q", text)
	}
	if u.RequestURI() != "/" {
		return "", errs.BadRequest.Errorf("the origin %.200q has a path or a query; write %q, and limit paths with a rule", text, Origin(u))
	}
	return Origin(u), nil
}

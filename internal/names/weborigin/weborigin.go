// Package weborigin writes the origins of web pages as browsers do, so that they can be compared as text.
package weborigin

import (
	"net/netip"
	"net/url"
	"strings"
)

// Of returns the origin with a scheme and a host.
func Of(scheme, host string) *url.URL {
	usual := map[string]string{"http": ":80", "https": ":443"}[scheme]
	return &url.URL{Scheme: scheme, Host: strings.TrimSuffix(strings.ToLower(host), usual)}
}

// Parse reads an http or https origin, which may end in a slash. It reports whether text is one.
func Parse(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || strings.Contains(u.Host, "*") ||
		!strings.EqualFold(strings.TrimSuffix(text, "/"), u.Scheme+"://"+u.Host) {
		return nil, false
	}
	return Of(u.Scheme, u.Host), true
}

// IsSecure reports whether a URL is https, or http on this machine.
func IsSecure(u *url.URL) bool {
	return u.Scheme == "https" && u.Hostname() != "" || u.Scheme == "http" && IsLoopback(u)
}

// IsLoopback reports whether a URL's host is this machine, whatever a name server says.
func IsLoopback(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname()) // A name is no loopback address.
	return address.IsLoopback() || u.Hostname() == "localhost"
}

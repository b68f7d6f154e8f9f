package mcpconfig

import (
	"cmp"
	"encoding/base64"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/mcpclient"
)

// A Key is a credential in a remote server's URL or headers.
type Key struct {
	// Name is unique among the server's keys, and can be a segment of a path.
	Name, Text string
	// Place is where in a request it goes, as a secret's places name it.
	Place string
}

var (
	keyName   = regexp.MustCompile(`(?i)auth|key|token|secret|passw|cookie|credential|signature`)
	notInName = regexp.MustCompile(`[^\w-]+`)
)

// looksRandom reports whether a text is long and has both letters and digits, as keys do.
func looksRandom(text string) bool {
	const minBytes = 20
	return len(text) >= minBytes && strings.ContainsAny(text, "0123456789") && strings.ContainsFunc(text, unicode.IsLetter) && !strings.Contains(text, " ")
}

// SafeName returns a name with only letters, digits, "_" and "-".
func SafeName(name string) string { return strings.Trim(notInName.ReplaceAllString(name, "_"), "_") }

// WithoutKeys returns a remote server's URL and headers with each key replaced by what store returns for it. store is
// given the server's origin too.
func (s Server) WithoutKeys(store func(origin string, key Key) (string, error)) (address string, headers map[string]string, _ error) {
	u, err := url.Parse(s.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", nil, errors.New("its url is not an http or https URL")
	}
	origin, names := u.Scheme+"://"+u.Host, naming.Names{}
	var failure error
	move := func(name, text, place string) string {
		stored, err := store(origin, Key{names.Claim(cmp.Or(SafeName(name), place)), text, place})
		failure = cmp.Or(failure, err)
		return stored
	}

	headers = maps.Clone(s.Headers)
	if password, _ := u.User.Password(); u.User != nil {
		headers["authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
	}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		scheme, text := "", headers[name]
		if first, rest, ok := strings.Cut(text, " "); ok && name == "authorization" {
			scheme, text = first+" ", strings.TrimSpace(rest)
		}
		if slices.Contains(mcpclient.OwnHeaders, name) {
			delete(headers, name)
		} else if text != "" && (keyName.MatchString(name) || looksRandom(text)) {
			headers[name] = scheme + move(name, text, placeholder.Headers)
		}
	}
	segments := strings.Split(u.EscapedPath(), "/")
	for i, segment := range segments {
		if text, err := url.PathUnescape(segment); err == nil && looksRandom(text) {
			segments[i] = url.PathEscape(move("", text, placeholder.Path))
		}
	}
	pairs := strings.Split(u.RawQuery, "&")
	for i, pair := range pairs {
		name, escaped, _ := strings.Cut(pair, "=")
		if text, err := url.QueryUnescape(escaped); err == nil && text != "" && (keyName.MatchString(name) || looksRandom(text)) {
			pairs[i] = name + "=" + url.QueryEscape(move(name, text, placeholder.Query))
		}
	}
	return strings.TrimSuffix(origin+strings.Join(segments, "/")+"?"+strings.Join(pairs, "&"), "?"), headers, failure
}

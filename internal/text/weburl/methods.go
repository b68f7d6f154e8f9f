package weburl

import (
	"bytes"
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// overrideHeaders are those in which servers look for the method to use in place of the request's own.
var overrideHeaders = []string{"x-http-method-override", "x-http-method", "x-method-override"}

// Methods returns each method that a server may take a request for, in upper case, with the request's own first.
// The others come from a header, or from "_method" in the query or a form. A WebSocket is a POST too, since its
// messages can write.
func Methods(method, address string, headers [][2]string, body []byte) []string {
	methods := []string{strings.ToUpper(cmp.Or(method, http.MethodGet))}
	add := func(list string) {
		for name := range strings.SplitSeq(list, ",") {
			if name = strings.ToUpper(strings.TrimSpace(name)); name != "" && !slices.Contains(methods, name) && len(methods) < maxMethods {
				methods = append(methods, name)
			}
		}
	}
	for _, header := range headers {
		switch name, text := header[0], header[1]; {
		case strings.EqualFold(name, "upgrade") && strings.EqualFold(strings.TrimSpace(text), "websocket"):
			add(http.MethodPost)
		case strings.EqualFold(name, "content-type") && bytes.IndexByte(body, '=') >= 0 && strings.Contains(strings.ToLower(text), "x-www-form-urlencoded"):
			formMethods(string(body), add)
		case slices.Contains(overrideHeaders, strings.ToLower(strings.ReplaceAll(name, "_", "-"))):
			add(text)
		}
	}
	if _, query, found := strings.Cut(address, "?"); found {
		query, _, _ = strings.Cut(query, "#")
		formMethods(query, add)
	}
	if len(methods) == maxMethods { // Some were left out, so it may be any.
		methods = append(methods, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete)
	}
	return methods
}

// maxMethods bounds the work of judging a request that names very many.
const maxMethods = 8

func formMethods(form string, add func(string)) {
	for pair := range strings.FieldsFuncSeq(form, func(r rune) bool { return r == '&' || r == ';' }) {
		name, text, _ := strings.Cut(pair, "=")
		// A server drops a pair whose escapes are malformed.
		if name, _ = url.QueryUnescape(name); strings.EqualFold(name, "_method") || slices.Contains(overrideHeaders, strings.ToLower(name)) {
			text, _ = url.QueryUnescape(text)
			add(text)
		}
	}
}

// ReadOnly reports whether each of the methods is GET or HEAD.
func ReadOnly(methods []string) bool {
	return !slices.ContainsFunc(methods, func(method string) bool { return method != http.MethodGet && method != http.MethodHead })
}

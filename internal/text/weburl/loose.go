package weburl

import (
	"net/url"
	"path"
	"strings"
)

// LoosePath returns a URL's path as the most lenient servers read it: with its escapes undone, and with no regard to
// parameters, the direction of slashes, or empty and escaped dot segments.
func LoosePath(u *url.URL) string {
	segments := strings.Split(strings.ReplaceAll(u.Path, `\`, "/"), "/")
	for i, segment := range segments {
		segments[i], _, _ = strings.Cut(segment, ";")
	}
	clean := path.Clean(strings.Join(segments, "/"))
	if segments[len(segments)-1] == "" && clean != "/" {
		clean += "/"
	}
	return clean
}

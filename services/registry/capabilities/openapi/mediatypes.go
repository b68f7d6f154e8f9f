package openapi

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

const (
	jsonType      = "application/json"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
	bytesType     = "application/octet-stream"
)

// essence returns a content type without its parameters.
func essence(contentType string) string {
	kind, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

func isJSON(contentType string) bool {
	kind := essence(contentType)
	return strings.HasSuffix(kind, "/json") || strings.HasSuffix(kind, "+json") || strings.HasSuffix(kind, "/x-json") || strings.Contains(kind, "-json-")
}

func isForm(contentType string) bool { return essence(contentType) == formType }

func isMultipart(contentType string) bool {
	return strings.HasPrefix(essence(contentType), "multipart/")
}

// hasFields reports whether a body of some type is a form, in either encoding.
func hasFields(contentType string) bool { return isForm(contentType) || isMultipart(contentType) }

func isText(contentType string) bool {
	kind := essence(contentType)
	return strings.HasPrefix(kind, "text/") || isJSON(kind) || isForm(kind) || strings.Contains(strings.ToLower(contentType), "charset=") && kind != bytesType ||
		slices.ContainsFunc([]string{"/xml", "+xml", "yaml", "ndjson", "jsonl", "javascript"}, func(ending string) bool { return strings.HasSuffix(kind, ending) })
}

// mediaTypes returns the types of some content, with those first that suit a script best.
func mediaTypes(content openapi3.Content) []string {
	rank := func(kind string) int {
		return slices.Index([]bool{essence(kind) == jsonType, isJSON(kind), isForm(kind), isMultipart(kind), true}, true)
	}
	return slices.SortedFunc(maps.Keys(content), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
}

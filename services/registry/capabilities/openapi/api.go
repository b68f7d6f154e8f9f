package openapi

import "github.com/itx/itx/internal/wire/schema"

// An api is all that calls need of a document. It is stored as JSON.
type api struct {
	Operations map[string]*operation `json:"operations"`
	Schemas    schema.Table          `json:"schemas"`
}

// The members of an operation's argument.
const (
	inPath    = "path"
	inQuery   = "query"
	inHeaders = "headers"
	inCookies = "cookies"
	inBody    = "body"
)

type operation struct {
	Method string `json:"method"`
	// Origin and BasePath are the document's server. They are empty if the mount has a baseUrl.
	Origin   string `json:"origin,omitzero"`
	BasePath string `json:"basePath,omitzero"`
	// Path is the template, and Query what the document's key has after a question mark.
	Path  string `json:"path"`
	Query string `json:"query,omitzero"`
	// HasTwin says that another operation has the same method and route. Selectors tell such operations apart.
	HasTwin   bool       `json:"hasTwin,omitzero"`
	Selectors []selector `json:"selectors,omitzero"`
	// Credentials are those that the mount's `secret` gives it.
	Credentials []credential `json:"credentials,omitzero"`
	// Parameters are by the member of the argument that they are in.
	Parameters map[string][]parameter `json:"parameters,omitzero"`
	// Argument is the schema of all but the body.
	Argument schema.ID `json:"argument"`
	// Bodies are the kinds of body that it takes, the usual one first.
	Bodies    []body `json:"bodies,omitzero"`
	NeedsBody bool   `json:"needsBody,omitzero"`
	Accept    string `json:"accept,omitzero"`
}

// A parameter says how a value is written, also as a field of a form.
type parameter struct {
	Name    string `json:"name"`
	Style   string `json:"style,omitzero"`
	Explode bool   `json:"explode,omitzero"`
	// Reserved says that the characters which have a meaning in a URL are left as they are, where that is safe.
	Reserved bool `json:"reserved,omitzero"`
	// Pattern is that of a variable of the path which spans segments.
	Pattern string `json:"pattern,omitzero"`
	// ContentType is set in place of a style.
	ContentType string `json:"contentType,omitzero"`
}

type body struct {
	ContentType string      `json:"contentType"`
	Schema      schema.ID   `json:"schema,omitzero"`
	Fields      []parameter `json:"fields,omitzero"`
	// Files are the fields of a multipart body that are files.
	Files []string `json:"files,omitzero"`
}

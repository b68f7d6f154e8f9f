// Package gen holds what `make generate` writes from the protos.
package gen

import _ "embed"

// OpenAPI describes the REST API.
//
//go:embed openapi.json
var OpenAPI []byte

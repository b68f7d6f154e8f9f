// Package proto holds the sources of the API, for `itx proto export`.
package proto

import "embed"

// Sources has each file at its import path.
//
//go:embed itx
var Sources embed.FS

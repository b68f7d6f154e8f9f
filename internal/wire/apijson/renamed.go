package apijson

import "github.com/itx/itx/internal/wire/limits"

// MaxDepth is an earlier name of [limits.JSONDepth].
const MaxDepth = limits.JSONDepth

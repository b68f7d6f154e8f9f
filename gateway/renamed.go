package gateway

import (
	"github.com/itx/itx/gateway/console"
	"github.com/itx/itx/gateway/grpcapi"
)

// The names by which internal/cli knows these.
var (
	Services   = grpcapi.Services
	SignInLink = console.SignInLink
)

// Package capabilities lists the first-party capabilities.
package capabilities

import (
	"google.golang.org/grpc"

	"github.com/itx/itx/services/registry/capability"
)

// All returns the defaults and the entrypoints.
func All(grpc.ClientConnInterface, capability.Host) capability.Set {
	return capability.Set{}
}

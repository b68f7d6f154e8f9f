//go:build !unix

package sql

import "net"

// quiet cannot tell here, so every connection is pinged before its use.
func quiet(net.Conn) bool { return false }

package rpc

import (
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/dial"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/validate"
)

// Earlier names of what has moved to other packages.
//
//nolint:revive // Each is documented where it is declared.
type (
	Doorman = admission.GrantLookup
	Shares  = admission.Shares
	Peers   = peerconn.Pool
)

//nolint:revive // Likewise.
const (
	MaxMessageBytes = limits.MessageBytes
	DefaultRate     = admission.DefaultRate
	SmallMessage    = admission.SmallMessage
	ServiceAway     = peerconn.ServiceAway
	ReplicaHealth   = peerconn.ReplicaHealth
)

//nolint:revive // Likewise.
var (
	ErrTooLarge         = limits.ErrRequestTooLarge
	NewDoorman          = admission.NewGrantLookup
	NewShares           = admission.NewShares
	ShareOf             = admission.ShareOf
	RemoteAuthenticator = admission.RemoteAuthenticator
	NewPeers            = peerconn.NewPool
	IsUnreachable       = peerconn.IsUnreachable
	ListTarget          = peerconn.ListTarget
	DialOptions         = dial.Options
	WithAuthorization   = auth.WithAuthorization
	WithDepth           = auth.WithDepth
	Validate            = validate.Request
)

package rpc

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"

	"google.golang.org/grpc/metadata"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	authorizationKey = "authorization"
	depthKey         = "itx-depth"
	// recheckEvery bounds how long a call goes on after its token has ended.
	recheckEvery = 2 * time.Second
)

// WithAuthorization returns a context whose calls carry the value of an Authorization header, and no
// other metadata.
func WithAuthorization(ctx context.Context, header string) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.MD{authorizationKey: {header}})
}

type depthMark struct{}

// WithDepth adds to [WithAuthorization] that the calls are nested in others, outside this deployment. That
// only brings the limit on nesting nearer, so a caller's word is enough.
func WithDepth(ctx context.Context, depth uint16) context.Context {
	return context.WithValue(ctx, depthMark{}, depth)
}

func depthOf(ctx context.Context) uint16 {
	depth, _ := ctx.Value(depthMark{}).(uint16)
	return depth
}

func bearer(ctx context.Context) string {
	md, _ := metadata.FromOutgoingContext(ctx)
	if values := md[authorizationKey]; len(values) > 0 {
		scheme, token, ok := strings.Cut(values[0], " ")
		if !ok {
			return scheme
		}
		if strings.EqualFold(scheme, "Bearer") {
			return strings.TrimSpace(token)
		}
	}
	return ""
}

var errNoToken error = errs.Unauthenticated.Errorf(`the call has no token; send "Authorization: Bearer TOKEN"`)

// A Doorman returns the grant of the token that [WithAuthorization] put in a context. A door asks it before it
// reads a large request. The answer may be a second old, and the call is authenticated again.
type Doorman func(context.Context) (*itxv1.Grant, error)

// NewDoorman returns the doorman that asks the registry on a connection.
func NewDoorman(conn grpc.ClientConnInterface) Doorman {
	authenticate := RemoteAuthenticator(conn)
	return func(ctx context.Context) (*itxv1.Grant, error) {
		token := bearer(ctx)
		if token == "" {
			return nil, errNoToken
		}
		return authenticate(ctx, token)
	}
}

// withToken runs next under the grant of the call's token, and stops it if the token ends.
func (c *Channel) withToken(ctx context.Context, m *method, next func(context.Context) error) error {
	token := bearer(ctx)
	if token == "" {
		return errNoToken
	}
	grant, err := c.Authenticate(ctx, token)
	if err != nil {
		return err
	}
	watched, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer time.AfterFunc(recheckEvery, func() {
		for ended := error(nil); ended == nil; ended = wait.For(watched, recheckEvery) {
			if _, err := c.Authenticate(watched, token); errs.Is(err, errs.Unauthenticated) {
				cancel(err)
			}
		}
	}).Stop()
	err = c.admission.run(watched, grant, m.lasting, func() error {
		return next(auth.With(watched, &itxv1.Envelope{Grant: grant, Depth: uint32(depthOf(ctx))}))
	})
	if cause := context.Cause(watched); err != nil && errs.Is(cause, errs.Unauthenticated) {
		return cause
	}
	return err
}

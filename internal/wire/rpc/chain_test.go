package rpc_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/rpc"
)

var quiet = slog.New(slog.DiscardHandler)

func unobserved(ctx context.Context, _ string) (context.Context, func(error)) {
	return ctx, func(error) {}
}

// A handler is a streams service that gives each append and read to a function. A tail does so after
// its first message.
type handler struct {
	streamsv1.UnimplementedStreamsServiceServer
	serve func(context.Context) error
}

func (h handler) Append(ctx context.Context, _ *streamsv1.AppendRequest) (*streamsv1.AppendResponse, error) {
	return new(streamsv1.AppendResponse), h.serve(ctx)
}

func (h handler) Read(ctx context.Context, _ *streamsv1.ReadRequest) (*streamsv1.ReadResponse, error) {
	return new(streamsv1.ReadResponse), h.serve(ctx)
}

func (h handler) Tail(_ *streamsv1.TailRequest, out grpc.ServerStreamingServer[streamsv1.TailResponse]) error {
	return errors.Join(out.Send(&streamsv1.TailResponse{Cursor: 1}), h.serve(out.Context()))
}

// An authority admits every call to the context that it names, except to "gated".
type authority struct {
	registryv1.UnimplementedAuthorityServiceServer
}

func (authority) Admit(_ context.Context, request *registryv1.AdmitRequest) (*registryv1.AdmitResponse, error) {
	if request.GetRef() == "gated" {
		return nil, errs.Forbidden.Errorf("a gate denies it")
	}
	return &registryv1.AdmitResponse{Origin: &itxv1.Scope{Context: request.GetRef()}}, nil
}

// newChannel returns a channel that knows the token "good".
func newChannel(peers *peerconn.Pool, log *slog.Logger, service rpc.Service) *rpc.Channel {
	c := rpc.NewChannel(peers, unobserved, log)
	c.Authenticate = func(_ context.Context, token string) (*itxv1.Grant, error) {
		if token != "good" {
			return nil, errs.Unauthenticated.Errorf("the token is unknown")
		}
		return &itxv1.Grant{Kind: auth.Member}, nil
	}
	service.Desc = &streamsv1.StreamsService_ServiceDesc
	service.Door = func(request proto.Message) (*registryv1.AdmitRequest, error) {
		return &registryv1.AdmitRequest{Ref: request.(interface{ GetNamespace() string }).GetNamespace()}, nil
	}
	c.Serve(service, rpc.Service{Desc: &registryv1.AuthorityService_ServiceDesc, Impl: authority{}, Internal: true, Route: rpc.Anywhere})
	return c
}

func serving(log *slog.Logger, serve func(context.Context) error) *rpc.Channel {
	return newChannel(nil, log, rpc.Service{Impl: handler{serve: serve}, Route: rpc.Anywhere})
}

func asMember(t *testing.T) context.Context {
	return auth.WithAuthorization(t.Context(), "Bearer good")
}

func read(ctx context.Context, conn grpc.ClientConnInterface, request *streamsv1.ReadRequest) error {
	_, err := streamsv1.NewStreamsServiceClient(conn).Read(ctx, request)
	return err
}

// tailToItsEnd returns how many messages a tail gave, and why it ended.
func tailToItsEnd(ctx context.Context, conn grpc.ClientConnInterface, namespace string) (messages int, err error) {
	tail, err := streamsv1.NewStreamsServiceClient(conn).Tail(ctx, &streamsv1.TailRequest{Namespace: namespace})
	for messages = -1; err == nil; messages++ {
		_, err = tail.Recv()
	}
	return messages, err
}

func TestACallIsAuthenticatedValidatedAndAdmitted(t *testing.T) {
	var served []string
	c := serving(quiet, func(ctx context.Context) error {
		served = append(served, auth.From(ctx).GetGrant().GetKind()+" at "+auth.From(ctx).GetOrigin().GetContext())
		return nil
	})
	for _, refused := range []struct {
		header, namespace string
		code              errs.Code
	}{
		{"", "p", errs.Unauthenticated},
		{"Bearer bad", "p", errs.Unauthenticated},
		{"Basic good", "p", errs.Unauthenticated},
		{"Bearer good", "", errs.BadRequest},
		{"Bearer good", "gated", errs.Forbidden},
	} {
		ctx := auth.WithAuthorization(t.Context(), refused.header)
		assert.True(t, errs.Is(read(ctx, c, &streamsv1.ReadRequest{Namespace: refused.namespace}), refused.code), refused)
		_, err := tailToItsEnd(ctx, c, refused.namespace)
		assert.True(t, errs.Is(err, refused.code), refused)
	}
	require.ErrorContains(t, read(asMember(t), c, &streamsv1.ReadRequest{Namespace: "p", AfterOffset: -1}), "afterOffset: ")
	require.Empty(t, served)

	require.NoError(t, read(auth.WithAuthorization(t.Context(), "bearer  good"), c, &streamsv1.ReadRequest{Namespace: "p"}))
	messages, err := tailToItsEnd(asMember(t), c, "q")
	assert.Equal(t, []any{1, io.EOF}, []any{messages, err})
	assert.Equal(t, []string{"member at p", "member at q"}, served)
}

func TestInternalTextStaysInTheLog(t *testing.T) {
	for _, serve := range []func(context.Context) error{
		func(context.Context) error { return errors.New("private") },
		func(context.Context) error { panic("private") },
	} {
		var log strings.Builder
		c := serving(slog.New(slog.NewTextHandler(&log, nil)), serve)
		_, tailErr := tailToItsEnd(asMember(t), c, "p")
		for _, err := range []error{tailErr, read(asMember(t), c, &streamsv1.ReadRequest{Namespace: "p"})} {
			assert.True(t, errs.Is(err, errs.Internal))
			assert.NotContains(t, err.Error(), "private")
		}
		assert.Equal(t, 2, strings.Count(log.String(), "private"))
	}
}

func TestACallerIsNeverToldThatItMaySendAgain(t *testing.T) {
	err := read(asMember(t), serving(quiet, func(context.Context) error { return shard.ErrMoved }), &streamsv1.ReadRequest{Namespace: "p"})
	assert.True(t, errs.Is(err, errs.Unavailable))
	assert.Empty(t, errs.ReasonOf(err))
}

func TestACallEndsWithItsTokenAndNotWithTheRegistry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := serving(quiet, func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		var verdict atomic.Pointer[errs.Error]
		c.Authenticate = func(context.Context, string) (*itxv1.Grant, error) {
			if err := verdict.Load(); err != nil {
				return nil, err
			}
			return new(itxv1.Grant), nil
		}
		began := time.Now()
		time.AfterFunc(time.Second, func() { verdict.Store(errs.Unavailable.Errorf("away")) })
		time.AfterFunc(61*time.Second, func() { verdict.Store(errs.Unauthenticated.Errorf("revoked")) })
		_, err := tailToItsEnd(asMember(t), c, "p")
		require.EqualError(t, err, "revoked")
		assert.WithinRange(t, time.Now(), began.Add(61*time.Second), began.Add(66*time.Second))
	})
}

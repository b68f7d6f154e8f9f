package peerconn

import (
	"context"
	"crypto/subtle"
	"strconv"

	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// The metadata of a call between processes.
const (
	clusterTokenKey = "itx-cluster-token"
	envelopeKey     = "itx-envelope-bin"
	depthKey        = "itx-depth"
	resourceKey     = "itx-resource"
	forwardedKey    = "itx-forwarded"
)

type forwardedMark struct{}

// WithForwarded marks a call as one that this replica has admitted, and is sending to the holder of its shard.
func WithForwarded(ctx context.Context) context.Context {
	return context.WithValue(ctx, forwardedMark{}, true)
}

// outgoing puts the cluster's token, and what ctx says of a call, into the call's metadata.
func outgoing(ctx context.Context, clusterToken string) (context.Context, error) {
	md := metadata.MD{clusterTokenKey: {clusterToken}}
	if envelope := auth.From(ctx); envelope != nil {
		encoded, err := proto.Marshal(envelope)
		if err != nil {
			return nil, err
		}
		md.Set(envelopeKey, string(encoded))
	} else if token := auth.Token(ctx); token != "" {
		md.Set(auth.AuthorizationKey, "Bearer "+token)
		if resource := auth.Resource(ctx); resource != "" {
			md.Set(resourceKey, resource)
		}
		if depth := auth.Depth(ctx); depth > 0 {
			md.Set(depthKey, strconv.Itoa(int(depth)))
		}
	}
	if ctx.Value(forwardedMark{}) != nil {
		md.Set(forwardedKey, "1")
	}
	propagation.TraceContext{}.Inject(ctx, carrier(md))
	return metadata.NewOutgoingContext(ctx, md), nil
}

// FromPeer reports whether a call's metadata claims to be from a peer. [Pool.Accept] checks the claim.
func FromPeer(md metadata.MD) bool { return md[clusterTokenKey] != nil }

// Accept returns ctx with what a peer put in a call's metadata, and whether the peer forwarded the call.
// It refuses a caller that lacks the cluster's token.
func (p *Pool) Accept(ctx context.Context, md metadata.MD) (_ context.Context, forwarded bool, _ error) {
	in := carrier(md)
	if p.token == "" || subtle.ConstantTimeCompare([]byte(in.Get(clusterTokenKey)), []byte(p.token)) != 1 {
		return nil, false, errs.Unauthenticated.Errorf("this port is for itx's own services, which must share one ITX_CLUSTER_TOKEN; clients use a gateway")
	}
	ctx = AcceptUser(ctx, md)
	if len(md[resourceKey]) > 0 {
		ctx = auth.WithResource(ctx, in.Get(resourceKey))
	}
	if len(md[depthKey]) > 0 {
		depth, _ := strconv.ParseUint(in.Get(depthKey), 10, 16) // outgoing wrote it.
		ctx = auth.WithDepth(ctx, uint16(depth))
	}
	if len(md[envelopeKey]) > 0 {
		envelope := new(itxv1.Envelope)
		if err := proto.Unmarshal([]byte(in.Get(envelopeKey)), envelope); err != nil {
			return nil, false, errs.BadRequest.Errorf("the call's envelope is malformed")
		}
		ctx = auth.With(ctx, envelope)
	}
	return ctx, in.Get(forwardedKey) != "", nil
}

// AcceptUser returns ctx with the only metadata that a user may send: a token and a trace.
func AcceptUser(ctx context.Context, md metadata.MD) context.Context {
	in := carrier(md)
	return auth.WithAuthorization(propagation.TraceContext{}.Extract(ctx, in), in.Get(auth.AuthorizationKey))
}

// A carrier is metadata as OpenTelemetry reads and writes it.
type carrier metadata.MD

func (c carrier) Get(key string) string {
	if len(c[key]) == 0 {
		return ""
	}
	return c[key][0]
}

func (c carrier) Set(key, value string) { c[key] = []string{value} }
func (carrier) Keys() []string          { return nil }

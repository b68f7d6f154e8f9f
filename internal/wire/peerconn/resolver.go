package peerconn

import (
	"strings"

	"google.golang.org/grpc/resolver"
)

// ListTarget returns a gRPC target that balances calls over several addresses. A single target is returned as it is.
func ListTarget(targets []string) string {
	if len(targets) == 1 {
		return targets[0]
	}
	return listResolver{}.Scheme() + ":///" + strings.Join(targets, ",")
}

// listResolver resolves "list:///HOST:PORT,HOST:PORT".
type listResolver struct{}

func (listResolver) Scheme() string                        { return "list" }
func (listResolver) ResolveNow(resolver.ResolveNowOptions) {}
func (listResolver) Close()                                {}

func (r listResolver) Build(target resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	var state resolver.State
	for address := range strings.SplitSeq(target.Endpoint(), ",") {
		state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: address, ServerName: address}}})
	}
	return r, conn.UpdateState(state)
}

package fetch

import (
	"context"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

const maxRedirects = 20

type redirectsKey struct{}

// follow makes the request that a redirect leads to as a call of its own, so that the gates see it.
func follow(ctx context.Context, call capability.Call, next *egressv1.FetchRequest) (value.Value, error) {
	followed, _ := ctx.Value(redirectsKey{}).(int)
	if followed >= maxRedirects {
		return "", errs.LimitExceeded.Errorf("the request was redirected more than %d times", maxRedirects)
	}
	request := value.Request{Method: next.GetMethod(), URL: next.GetUrl()}
	for _, header := range next.GetHeaders() {
		request.Headers = append(request.Headers, [2]string{header.GetName(), header.GetValue()})
	}
	if next.GetLiteralBody() {
		request.Headers = append(request.Headers, [2]string{capability.LiteralBody, "1"})
	}
	if len(next.GetBody()) > 0 {
		request.Body = value.OfBody(next.GetBody())
	}
	result, err := call.Again(context.WithValue(ctx, redirectsKey{}, followed+1), []value.Value{request.Value()})
	if err != nil {
		return "", shard.Unmoved(err)
	}
	response, err := result.Response()
	response.Redirected = true
	return response.Value(), err
}

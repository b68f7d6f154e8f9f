package apps

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/tree"
)

// Ingress serves the requests for exposed capabilities.
type Ingress struct {
	registryv1.UnsafeIngressServiceServer
	Exposures    *Exposures
	Sessions     *live.Table
	Authenticate func(ctx context.Context, token string) (*itxv1.Grant, error)
	Dispatch     func(ctx context.Context, c *dispatch.Call) (value.Value, error)
}

var (
	errNoApp   = errs.NotFound.Errorf("no app is served at this address")
	errPrivate = errs.Unauthenticated.Errorf("this app is private; open a link to it that has not expired, or send the token of a member of its project")
)

// Visit implements [registryv1.IngressServiceServer].
func (in Ingress) Visit(request *registryv1.VisitRequest, stream grpc.ServerStreamingServer[registryv1.VisitResponse]) error {
	ctx, project := stream.Context(), ident.Parse(request.GetContext()).Project()
	grant := auth.Installed(nil, project)
	n, err := in.Exposures.Tree.Resolve(ctx, grant, request.GetContext())
	if errs.Is(err, errs.NotFound) {
		return errNoApp
	} else if err != nil {
		return err
	}
	exposure, err := in.Exposures.exposure(ctx, n, request.GetApp())
	if err != nil || exposure == nil {
		return cmp.Or[error](err, errNoApp)
	}
	visitor, err := in.admitVisitor(ctx, n, exposure, request)
	if err != nil {
		return err
	}
	incoming, err := incomingOf(request, visitor != nil)
	if err != nil {
		return err
	}
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: grant, Session: in.Sessions.Own()})
	result, err := in.Dispatch(ctx, &dispatch.Call{Grant: grant, Origin: n, Path: append(slices.Clip(exposure.GetPath()), capability.Fetch), Args: []value.Value{incoming.Value()}})
	var response value.Response
	if err == nil {
		if response, err = result.Response(); err != nil {
			err = errs.CapabilityError.Errorf("the fetch of %q must return a Response", exposure.GetName())
		}
	}
	switch {
	case err == nil:
		return in.sendResponse(ctx, response, stream.Send)
	case auth.InProject(visitor, project) || errors.Is(err, shard.ErrMoved):
		return err
	}
	// An error may quote the code or its data, which are not a stranger's to see.
	return errs.CapabilityError.Errorf("the app failed; its owners see why if they repeat the request with their token")
}

// admitVisitor returns an error unless a request may reach an exposure. If the request carries a token of
// itx's, it returns a grant: the token's own for a member or an admin, and an empty one for any other.
func (in Ingress) admitVisitor(ctx context.Context, n *tree.Node, exposure *registryv1.Exposure, request *registryv1.VisitRequest) (visitor *itxv1.Grant, err error) {
	if token := request.GetToken(); token != "" {
		grant, err := in.Authenticate(ctx, token)
		_, _, isOurs := ident.ParseToken(token)
		switch {
		case err == nil && grant.GetOwner() && auth.ReachesContext(grant, n.Scope()):
			return grant, nil
		case err != nil && !errs.Is(err, errs.Unauthenticated) && !errs.Is(err, errs.Forbidden):
			return nil, err
		case isOurs:
			visitor = new(itxv1.Grant)
		}
	}
	admitted := exposure.GetPublic()
	if !admitted && request.GetShare() != "" {
		admitted, err = in.Exposures.isShared(ctx, n, exposure, request.GetShare())
	}
	if err == nil && !admitted {
		err = errPrivate
	}
	return visitor, err
}

// incomingOf returns the request that the code gets. Code may pass it on to fetch, so it must not name a secret.
func incomingOf(visit *registryv1.VisitRequest, hideToken bool) (value.Request, error) {
	request := value.Request{Method: visit.GetMethod(), URL: visit.GetUrl(), Redirect: "manual"}
	for pair := range slices.Chunk(visit.GetHeaders(), 2) {
		if name := strings.ToLower(pair[0]); !hideToken || name != "authorization" {
			request.Headers = append(request.Headers, [2]string{name, pair[1]})
		}
	}
	errNamed := errs.BadRequest.Errorf("the request's URL or a header has the placeholder of a secret, which a visitor may not send")
	if _, err := placeholder.Rewrite(placeholder.Request{URL: request.URL, Headers: request.Headers}, func(placeholder.Placeholder) (string, error) { return "", errNamed }); err != nil {
		return request, errNamed
	}
	if body := visit.GetBody(); len(body) > 0 {
		request.Body = value.OfBody(body)
		if placeholder.Appears(body) {
			request.Headers = append(request.Headers, [2]string{capability.LiteralBody, "1"})
		}
	}
	return request, nil
}

func (in Ingress) sendResponse(ctx context.Context, response value.Response, send func(*registryv1.VisitResponse) error) error {
	body, err := in.Sessions.Body(ctx, response.Body)
	if err != nil {
		return err
	}
	defer body.Close()                                                //nolint:errcheck // It is only read.
	head := &registryv1.VisitResponse{Status: int32(response.Status)} //nolint:gosec // The gateway checks its range.
	for _, header := range response.Headers {
		head.Headers = append(head.Headers, header[:]...)
	}
	if response.Body.Kind() != value.KindLive {
		head.Data, _ = io.ReadAll(body) // It is in memory.
		head.Last = true
		return send(head)
	}
	buffer := make([]byte, 32<<10)
	for part := head; ; {
		if err := send(part); err != nil || part.GetLast() {
			return err
		}
		n, err := body.Read(buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return errs.CapabilityError.Errorf("the app's response broke off")
		}
		part = &registryv1.VisitResponse{Data: bytes.Clone(buffer[:n]), Last: err != nil}
	}
}

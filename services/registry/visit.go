package registry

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
)

// ingress serves the requests for exposed capabilities.
type ingress struct {
	registryv1.UnsafeIngressServiceServer
	s *Service
}

var (
	errNoApp   = errs.NotFound.Errorf("no app is served at this address")
	errPrivate = errs.Unauthenticated.Errorf("this app is private; open a link to it that has not expired, or send the token of a member of its project")
)

func (i ingress) Visit(request *registryv1.VisitRequest, stream grpc.ServerStreamingServer[registryv1.VisitResponse]) error {
	s, ctx := i.s, stream.Context()
	project, _ := ident.ProjectOf(request.GetContext())
	grant := auth.Installed(nil, project)
	n, err := s.resolve(ctx, grant, request.GetContext())
	if errs.Is(err, errs.NotFound) {
		return errNoApp
	} else if err != nil {
		return err
	}
	exposure, err := s.exposure(ctx, n, request.GetApp())
	if err != nil || exposure == nil {
		return cmp.Or[error](err, errNoApp)
	}
	visitor, err := s.admitVisitor(ctx, n, exposure, request)
	if err != nil {
		return err
	}
	incoming, err := incomingOf(request, visitor != nil)
	if err != nil {
		return err
	}
	ctx = auth.With(ctx, &itxv1.Envelope{Grant: grant, Session: s.live.Own()})
	result, err := s.dispatch(ctx, &call{grant: grant, origin: n, path: append(slices.Clip(exposure.GetPath()), capability.Fetch), args: []value.Value{incoming.Value()}})
	var response value.Response
	if err == nil {
		if response, err = result.Response(); err != nil {
			err = errs.CapabilityError.Errorf("the fetch of %q must return a Response", exposure.GetName())
		}
	}
	switch {
	case err == nil:
		return s.sendResponse(ctx, response, stream.Send)
	case auth.InProject(visitor, project) || errors.Is(err, shard.ErrMoved):
		return err
	}
	// An error may quote the code or its data, which are not a stranger's to see.
	return errs.CapabilityError.Errorf("the app failed; its owners see why if they repeat the request with their token")
}

// admitVisitor returns an error unless a request may reach an exposure. It returns the grant of the request's
// token if that is one of itx's: for one that is not a member's or an admin's, a grant of nothing.
func (s *Service) admitVisitor(ctx context.Context, n *node, exposure *registryv1.Exposure, request *registryv1.VisitRequest) (visitor *itxv1.Grant, err error) {
	if token := request.GetToken(); token != "" {
		grant, err := s.Authenticate(ctx, token)
		_, _, isOurs := ident.ParseToken(token)
		switch {
		case err == nil && grant.GetOwner() && auth.ReachesContext(grant, n.scope):
			return grant, nil
		case err != nil && !errs.Is(err, errs.Unauthenticated):
			return nil, err
		case isOurs:
			visitor = new(itxv1.Grant)
		}
	}
	admitted := exposure.GetPublic()
	if !admitted && request.GetShare() != "" {
		admitted, err = s.isShared(ctx, exposure, request.GetShare())
	}
	if err == nil && !admitted {
		err = errPrivate
	}
	return visitor, err
}

// incomingOf returns the request that the code gets. Code may pass it on to fetch, so it can name no secret.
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
		if request.Body = value.OfBody(body); placeholder.Appears(body) {
			request.Headers = append(request.Headers, [2]string{capability.LiteralBody, "1"})
		}
	}
	return request, nil
}

func (s *Service) sendResponse(ctx context.Context, response value.Response, send func(*registryv1.VisitResponse) error) error {
	body, err := s.live.Body(ctx, response.Body)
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

package agents

import (
	"context"
	"net/http"
	"strconv"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/channels"
)

// outside is egress for one connection, which runs as a member of its project. [channels.Outside] has the contract.
type outside struct {
	*Service
	project string
}

func (s *Service) link(project string, c *agentsv1.Channel) channels.Link {
	return channels.Link{Channel: c, Outside: outside{s, project}}
}

func (o outside) Verify(ctx context.Context, proof *egressv1.VerifyRequest) error {
	proof.Namespace = o.project
	verdict, err := o.courier.Verify(ctx, proof)
	if err == nil && !verdict.GetValid() {
		return channels.ErrNotGenuine
	}
	return err
}

// unsent returns an error as an [*channels.Again] if nothing can have left before it.
func unsent(err error) error {
	if reason := errs.ReasonOf(err); reason == errs.NotSent || reason == rpc.ServiceAway {
		return &channels.Again{Err: err}
	}
	return err
}

func (o outside) Post(ctx context.Context, url string, header http.Header, body []byte) ([]byte, error) {
	request := value.Request{Method: http.MethodPost, URL: url, Redirect: "manual", Body: value.Of(string(body)), Headers: [][2]string{{"itx-literal-body", "1"}}}
	for name := range header {
		request.Headers = append(request.Headers, [2]string{name, header.Get(name)})
	}
	reply, err := o.registry.Invoke(asMember(ctx, o.project), &registryv1.InvokeRequest{Ref: o.project, Path: []string{"fetch"}, Args: string(value.Array(request.Value()))})
	if err != nil {
		return nil, unsent(err)
	}
	response, err := value.Value(reply.GetResult()).Response()
	if err != nil {
		return nil, err
	}
	text, _ := response.Body.Bytes() // It may have none.
	if response.Status != http.StatusTooManyRequests && response.Status < http.StatusInternalServerError {
		return text, nil
	}
	again := &channels.Again{Err: errs.CapabilityError.Errorf("the API answered with status %d", response.Status)}
	for _, h := range response.Headers {
		if seconds, err := strconv.ParseUint(h[1], 10, 16); err == nil && http.CanonicalHeaderKey(h[0]) == "Retry-After" {
			again.After = time.Duration(seconds) * time.Second //nolint:gosec // It has 16 bits.
		}
	}
	return text, again
}

func (o outside) SendMail(ctx context.Context, mail *egressv1.SendMailRequest) error {
	// Allowances name a project by its slug too, which the registry knows.
	member := auth.Installed(nil, o.project)
	admitted, err := o.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: member, Ref: o.project})
	if errs.IsPassing(err) {
		return &channels.Again{Err: err}
	}
	if err == nil {
		_, err = o.courier.SendMail(auth.With(ctx, &itxv1.Envelope{Grant: member, Origin: admitted.GetOrigin()}), mail)
	}
	return unsent(err)
}

package connections

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/channels"
)

// egress implements [channels.Egress] for a connection, which acts as a member of its project.
type egress struct {
	conn    grpc.ClientConnInterface
	project string
}

func (e egress) Verify(ctx context.Context, proof *egressv1.VerifyRequest) error {
	proof.Namespace = e.project
	verdict, err := egressv1.NewCourierServiceClient(e.conn).Verify(ctx, proof)
	if err == nil && !verdict.GetValid() {
		return channels.ErrUnverified
	}
	return err
}

// retryIfUnsent returns an error as a [*channels.RetryError] if nothing can have been sent.
func retryIfUnsent(err error) error {
	if reason := errs.ReasonOf(err); reason == errs.NotSent || reason == rpc.ServiceAway {
		return &channels.RetryError{Err: err}
	}
	return err
}

func (e egress) Post(ctx context.Context, url string, header http.Header, body []byte) ([]byte, error) {
	request := value.Request{Method: http.MethodPost, URL: url, Redirect: "manual", Body: value.Of(string(body)), Headers: [][2]string{{"itx-literal-body", "1"}}}
	for name := range header {
		request.Headers = append(request.Headers, [2]string{name, header.Get(name)})
	}
	registry := registryv1.NewRegistryServiceClient(e.conn)
	reply, err := registry.Invoke(agent.AsMember(ctx, e.project), &registryv1.InvokeRequest{Ref: e.project, Path: []string{"fetch"}, Args: string(value.Array(request.Value()))})
	if err != nil {
		return nil, retryIfUnsent(err)
	}
	response, err := value.Value(reply.GetResult()).Response()
	if err != nil {
		return nil, err
	}
	text, _ := response.Body.Bytes() // It may have none.
	if response.Status != http.StatusTooManyRequests && response.Status < http.StatusInternalServerError {
		return text, nil
	}
	retry := &channels.RetryError{Err: errs.CapabilityError.Errorf("the API answered with status %d", response.Status)}
	for _, h := range response.Headers {
		if seconds, err := strconv.ParseUint(h[1], 10, 16); err == nil && http.CanonicalHeaderKey(h[0]) == "Retry-After" {
			retry.After = time.Duration(seconds) * time.Second //nolint:gosec // It has 16 bits.
		}
	}
	return text, retry
}

func (e egress) SendMail(ctx context.Context, mail *egressv1.SendMailRequest) error {
	// Allowances name a project by its slug too, which the registry knows.
	member := auth.Installed(nil, e.project)
	admitted, err := registryv1.NewAuthorityServiceClient(e.conn).Admit(ctx, &registryv1.AdmitRequest{Grant: member, Ref: e.project})
	if errs.IsPassing(err) {
		return &channels.RetryError{Err: err}
	}
	if err == nil {
		_, err = egressv1.NewCourierServiceClient(e.conn).SendMail(auth.With(ctx, &itxv1.Envelope{Grant: member, Origin: admitted.GetOrigin()}), mail)
	}
	return retryIfUnsent(err)
}

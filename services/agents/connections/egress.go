package connections

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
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
	if reason := errs.ReasonOf(err); reason == errs.NotSent || reason == peerconn.ServiceAway {
		return &channels.RetryError{Err: err}
	}
	return err
}

func (e egress) Post(ctx context.Context, url string, header http.Header, body []byte) ([]byte, error) {
	request := value.Request{Method: http.MethodPost, URL: url, Redirect: "manual", Body: value.Of(string(body)), Headers: [][2]string{{"itx-literal-body", "1"}}}
	_, reply, err := e.fetch(ctx, request, header)
	return reply, err
}

func (e egress) Get(ctx context.Context, url string, header http.Header) ([]byte, error) {
	status, body, err := e.fetch(ctx, value.Request{Method: http.MethodGet, URL: url, Redirect: "manual"}, header)
	if err == nil && status != http.StatusOK {
		err = errs.CapabilityError.Errorf("the API answered with status %d", status)
	}
	return body, err
}

func (e egress) fetch(ctx context.Context, request value.Request, header http.Header) (status int, body []byte, _ error) {
	for name := range header {
		request.Headers = append(request.Headers, [2]string{name, header.Get(name)})
	}
	registry := registryv1.NewRegistryServiceClient(e.conn)
	reply, err := registry.Invoke(agent.AsMember(ctx, e.project), &registryv1.InvokeRequest{Ref: e.project, Path: []string{"fetch"}, Args: string(value.Array(request.Value()))})
	if err != nil {
		return 0, nil, retryIfUnsent(err)
	}
	response, err := value.Value(reply.GetResult()).Response()
	if err != nil {
		return 0, nil, err
	}
	text, _ := response.Body.Bytes() // It may have none.
	if response.Status != http.StatusTooManyRequests && response.Status < http.StatusInternalServerError {
		return response.Status, text, nil
	}
	retry := &channels.RetryError{Err: errs.CapabilityError.Errorf("the API answered with status %d", response.Status)}
	for _, h := range response.Headers {
		if seconds, err := strconv.ParseUint(h[1], 10, 16); err == nil && http.CanonicalHeaderKey(h[0]) == "Retry-After" {
			retry.After = time.Duration(seconds) * time.Second //nolint:gosec // It has 16 bits.
		}
	}
	return response.Status, text, retry
}

func (e egress) SendMail(ctx context.Context, mail *egressv1.SendMailRequest) error {
	// Allowances name a project by its slug too, which the registry knows.
	member := auth.Installed(nil, e.project)
	admitted, err := registryv1.NewAuthorityServiceClient(e.conn).Admit(ctx, &registryv1.AdmitRequest{Grant: member, Ref: e.project})
	if errs.IsTransient(err) {
		return &channels.RetryError{Err: err}
	}
	if err == nil {
		_, err = egressv1.NewCourierServiceClient(e.conn).SendMail(auth.With(ctx, &itxv1.Envelope{Grant: member, Origin: admitted.GetOrigin()}), mail)
	}
	return retryIfUnsent(err)
}

const (
	projectSecrets = "/secrets/"
	// nowhere is the origin that a secret is pinned to if it only verifies requests, and is never sent.
	nowhere = "https://verify.invalid"
)

// A secretStore keeps connections' secrets in egress.
type secretStore struct {
	egress egressv1.EgressServiceClient
	vault  egressv1.VaultServiceClient
}

// store has its kind prepare a connection, and makes each of its secrets the path of one that exists. A secret
// that was given as text is stored first, pinned to where the connection sends it.
func (s secretStore) store(ctx context.Context, c *agentsv1.Channel, kind channels.Kind) error {
	secrets, err := kind.Prepare(c)
	if err != nil {
		return err
	}
	var names []string
	for _, secret := range secrets {
		names = append(names, secret.Name)
	}
	for field := range c.GetSecrets().ProtoReflect().Range {
		if !slices.Contains(names, field.JSONName()) {
			return errs.BadRequest.Errorf("this connection has no use for secrets.%s; it takes %s", field.JSONName(), strings.Join(names, " and "))
		}
	}
	check := &egressv1.CheckSecretsRequest{Namespace: agent.ProjectOf(ctx), Caller: auth.From(ctx)}
	for _, secret := range secrets {
		*secret.Field = strings.TrimSpace(*secret.Field)
		if *secret.Field == "" {
			return errs.BadRequest.Errorf(`secrets.%s is missing; give the secret's text, or the path of one such as "/secrets/NAME"`, secret.Name)
		}
		if strings.HasPrefix(*secret.Field, projectSecrets) {
			check.Paths = append(check.Paths, *secret.Field)
		}
	}
	if _, err := s.vault.CheckSecrets(ctx, check); err != nil {
		return err
	}
	for _, secret := range secrets {
		if strings.HasPrefix(*secret.Field, projectSecrets) {
			continue
		}
		if len(secret.Origins) == 0 {
			secret.Origins = []string{nowhere}
		}
		stored, err := s.egress.SetSecret(ctx, &egressv1.SetSecretRequest{
			Ref: c.GetContext(), Path: ownSecrets(c) + secret.Name, Material: string(value.Of(*secret.Field)),
			Origins: secret.Origins, Places: strings.Fields(secret.Place),
		})
		if err != nil {
			return errs.From(err).Prefixf("secrets.%s", secret.Name)
		}
		*secret.Field = stored.GetSecret().GetPath()
	}
	return nil
}

// ownSecrets returns the prefix of the secrets that were stored for a connection, and are deleted with it.
func ownSecrets(c *agentsv1.Channel) string { return projectSecrets + "channels/" + c.GetName() + "/" }

func secretsOf(c *agentsv1.Channel) (paths []string) {
	for _, secret := range c.GetSecrets().ProtoReflect().Range {
		paths = append(paths, secret.String())
	}
	return paths
}

// drop deletes the secrets that were stored for a connection, and that its replacement does not name.
// Either may be nil.
func (s secretStore) drop(ctx context.Context, before, after *agentsv1.Channel) error {
	for _, secret := range secretsOf(before) {
		if strings.HasPrefix(secret, ownSecrets(before)) && !slices.Contains(secretsOf(after), secret) {
			_, err := s.egress.DeleteSecret(ctx, &egressv1.DeleteSecretRequest{Ref: auth.From(ctx).GetOrigin().GetContext(), Path: secret})
			if err != nil && !errs.Is(err, errs.NotFound) {
				return errs.From(shard.Unmoved(err)).Prefixf("the connection has changed, and its old secret %s is left", secret)
			}
		}
	}
	return nil
}

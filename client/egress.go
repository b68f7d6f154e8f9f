package client

import (
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"strconv"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/chunked"
)

// SecretInfo is all that can be read of a secret.
type SecretInfo = egressv1.Secret

// A Secret is a credential that requests can use and no one can read.
type Secret struct {
	// Path names it, such as "/secrets/stripe".
	Path string
	// Material is a string, or is encoded as a JSON object.
	Material any
	// Origins are the only ones that it is sent to, such as "https://api.stripe.com".
	Origins []string
	// SharedWith are the ids of the contexts whose confined code may name it.
	SharedWith []string
	// PublicFields are the fields of the material that are no secret, and are not scrubbed from replies.
	PublicFields []string
}

// SetSecret stores a secret, or replaces it. Only the admin or a member may.
func (h Handle) SetSecret(ctx context.Context, s Secret) error {
	material, err := plainJSON(s.Material)
	if err != nil {
		return err
	}
	_, err = once(ctx, h.client.egress.SetSecret, &egressv1.SetSecretRequest{
		Ref: h.ref, Path: s.Path, Material: material, Origins: s.Origins, SharedWith: s.SharedWith, PublicFields: s.PublicFields,
	})
	return err
}

// Secrets iterates over the secrets that the token may name, by path.
func (h Handle) Secrets(ctx context.Context) iter.Seq2[*SecretInfo, error] {
	return pages((*SecretInfo).GetPath, func(after string) ([]*SecretInfo, error) {
		reply, err := repeat(ctx, h.client.egress.ListSecrets, &egressv1.ListSecretsRequest{Ref: h.ref, After: after, Limit: pageSize})
		return reply.GetSecrets(), err
	})
}

// DeleteSecret removes a secret. Only the admin or a member may.
func (h Handle) DeleteSecret(ctx context.Context, path string) error {
	_, err := once(ctx, h.client.egress.DeleteSecret, &egressv1.DeleteSecretRequest{Ref: h.ref, Path: path})
	return err
}

// GetSecret returns the placeholder of the secret at a path, such as "/secrets/stripe". Egress replaces it
// in a request to an origin that the secret is pinned to.
func GetSecret(path string) string { return "getSecret(" + strconv.Quote(path) + ")" }

// HTTPClient returns a client whose requests leave through [Handle.RoundTrip].
func (h Handle) HTTPClient() *http.Client { return &http.Client{Transport: h} }

// RoundTrip implements [http.RoundTripper]. It sends a request from this context through egress, which
// applies the rules, fills in secrets and scrubs them from the response. Both bodies stream.
// If a rule holds the request, it waits for the decision.
func (h Handle) RoundTrip(r *http.Request) (*http.Response, error) {
	head := &egressv1.FetchRequest{Ref: h.ref, Method: r.Method, Url: r.URL.String(), Redirect: "manual"}
	for name, texts := range r.Header {
		for _, text := range texts {
			head.Headers = append(head.Headers, &egressv1.Header{Name: name, Value: text})
		}
	}
	data, whole, err := smallBody(r)
	if err != nil {
		return nil, err
	}
	head.Body, head.More = data, !whole

	ctx, stop := context.WithCancelCause(r.Context())
	fail := func(err error) error {
		if readErr, ok := errors.AsType[*Error](context.Cause(ctx)); ok {
			err = readErr
		}
		stop(nil)
		return withCode(r.Context(), err)
	}
	stream, err := h.client.egress.Fetch(ctx)
	if err == nil {
		if err = stream.Send(head); errors.Is(err, io.EOF) {
			err = nil // Recv has the reason.
		}
	}
	switch {
	case err != nil && !whole:
		return nil, errors.Join(fail(err), r.Body.Close())
	case err != nil:
		return nil, fail(err)
	case whole:
		_ = stream.CloseSend() // Recv reports a broken stream.
	default:
		go upload(stream, r.Body, stop)
	}
	first, err := stream.Recv()
	for err == nil && first.GetApprovalId() != "" {
		first, err = stream.Recv()
	}
	if err != nil {
		return nil, fail(err)
	}
	response := responseOf(first)
	response.Request = r
	response.Body = &chunked.Reader{Chunk: first.GetBody(), Stop: func() { stop(nil) }, Next: func() ([]byte, error) {
		part, err := stream.Recv()
		if err != nil && !errors.Is(err, io.EOF) {
			err = fail(err)
		}
		return part.GetBody(), err
	}}
	return response, nil
}

func responseOf(head *egressv1.FetchResponse) *http.Response {
	header := make(http.Header, len(head.GetHeaders()))
	for _, field := range head.GetHeaders() {
		header.Add(field.GetName(), field.GetValue())
	}
	response := newResponse(int(head.GetStatus()), head.GetStatusText(), header)
	if !head.GetMore() {
		response.ContentLength = int64(len(head.GetBody()))
	}
	return response
}

// upload sends a body and closes it. If it cannot be read, upload stops the request.
func upload(stream egressv1.EgressService_FetchClient, body io.ReadCloser, stop context.CancelCauseFunc) {
	defer body.Close() //nolint:errcheck // It is only read.
	for {
		chunk := make([]byte, chunkBytes) // In one process, the receiver keeps the slice that was sent.
		n, err := body.Read(chunk)
		if err != nil && !errors.Is(err, io.EOF) {
			stop(BadRequest.Errorf("reading the request's body: %v", err))
			return
		}
		if stream.Send(&egressv1.FetchRequest{Body: chunk[:n], More: err == nil}) != nil || err != nil {
			_ = stream.CloseSend() // Recv reports a broken stream.
			return
		}
	}
}

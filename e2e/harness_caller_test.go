package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"

	"github.com/itx/itx/client"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// An Object is a JSON object.
type Object = map[string]any

// A Caller is a token at a gateway, and the context that its scripts and calls go to.
type Caller struct {
	Deployment *Deployment
	Gateway    *topology.Process
	Token, Ref string
}

// As returns the caller with another token.
func (c Caller) As(token string) Caller {
	c.Token = token
	return c
}

// At returns the caller at another context.
func (c Caller) At(ref string) Caller {
	c.Ref = ref
	return c
}

// Via returns the caller at the i-th gateway. With one process, all are the same.
func (c Caller) Via(i int) Caller {
	c.Gateway = c.Deployment.Gateway(i)
	return c
}

// Admin returns the caller with the admin's token.
func (c Caller) Admin() Caller { return c.As(c.Deployment.AdminToken) }

// NewToken makes a token with the options of `tokens.create`, and returns the caller with it.
// If the token is confined, the caller is at the context that it is confined to.
func (c Caller) NewToken(t *testing.T, options Object) Caller {
	t.Helper()
	made := c.Post(t, "/v1/contexts/"+c.Ref+"/tokens", options).OK(t)
	if root := made.Get("context").String(); root != "" {
		c.Ref = root
	}
	return c.As(made.Get("token").String())
}

// Run runs a script that must succeed, and returns its result: Raw is the JSON text.
func (c Caller) Run(t *testing.T, code string, vars ...Object) gjson.Result {
	t.Helper()
	return c.TryRun(t, code, vars...).OK(t).Get("result")
}

// TryRun runs a script, and returns the whole reply.
func (c Caller) TryRun(t *testing.T, code string, vars ...Object) Reply {
	t.Helper()
	body := Object{"code": code, "timeoutMs": waitLimit.Milliseconds()}
	if len(vars) > 0 {
		body["vars"] = vars[0]
	}
	return c.Post(t, "/v1/contexts/"+c.Ref+":run", body)
}

// Invoke calls a capability over REST.
func (c Caller) Invoke(t *testing.T, path []string, args ...any) Reply {
	t.Helper()
	return c.Post(t, "/v1/contexts/"+c.Ref+":invoke", Object{"path": path, "args": append([]any{}, args...)})
}

// invokeInBackground is postInBackground for a call of a capability.
func (c Caller) invokeInBackground(t *testing.T, path []string, args ...any) <-chan Reply {
	return c.postInBackground(t.Context(), "/v1/contexts/"+c.Ref+":invoke", Object{"path": path, "args": append([]any{}, args...)})
}

// postInBackground starts a REST call. If the call gets no reply, the channel has one with the status zero.
func (c Caller) postInBackground(ctx context.Context, path string, body any) <-chan Reply {
	replied := make(chan Reply, 1)
	go func() {
		reply, _ := c.Send(ctx, http.MethodPost, path, body)
		replied <- reply
	}()
	return replied
}

// Get is Do with GET.
func (c Caller) Get(t *testing.T, path string) Reply {
	t.Helper()
	return c.Do(t, http.MethodGet, path, nil)
}

// Post is Do with POST.
func (c Caller) Post(t *testing.T, path string, body any) Reply {
	t.Helper()
	return c.Do(t, http.MethodPost, path, body)
}

// Do is Send for a request that must get a reply.
func (c Caller) Do(t *testing.T, method, path string, body any) Reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*waitLimit)
	defer cancel()
	reply, err := c.Send(ctx, method, path, body)
	require.NoError(t, err)
	return reply
}

// Send makes a REST call. It may be used from any goroutine.
func (c Caller) Send(ctx context.Context, method, path string, body any, headers ...string) (Reply, error) {
	response, err := c.Open(ctx, method, path, body, headers...)
	if err != nil {
		return Reply{}, err
	}
	return readReply(response)
}

func readReply(response *http.Response) (Reply, error) {
	defer response.Body.Close() //nolint:errcheck // It is only read.
	text, err := io.ReadAll(response.Body)
	return Reply{Status: response.StatusCode, Header: response.Header, Body: string(text)}, err
}

// Open makes a REST call and leaves its reply unread. A body that is a string is sent as it is, and any
// other as JSON. Headers are pairs of a name and a value.
func (c Caller) Open(ctx context.Context, method, path string, body any, headers ...string) (*http.Response, error) {
	var text bytes.Buffer
	if raw, ok := body.(string); ok {
		text.WriteString(raw)
	} else if body != nil {
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.Gateway.URL()+path, &text)
	if err != nil {
		return nil, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	return c.Deployment.http.Do(request)
}

// A Reply is the answer to a REST call.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Get returns a part of the body, by a GJSON path such as "events.0.offset".
func (r Reply) Get(path string) gjson.Result { return gjson.Get(r.Body, path) }

// OK requires that the call succeeded.
func (r Reply) OK(t require.TestingT) Reply {
	if h, ok := t.(interface{ Helper() }); ok {
		h.Helper()
	}
	require.Equal(t, http.StatusOK, r.Status, "%.2000s", r.Body)
	return r
}

// Fails requires an error with a code, its status, and a message that has each of the words.
func (r Reply) Fails(t *testing.T, code errs.Code, words ...string) Reply {
	t.Helper()
	require.Equal(t, string(code), r.Get("code").String(), "%.2000s", r.Body)
	require.Equal(t, code.HTTPStatus(), r.Status)
	for _, word := range words {
		require.Contains(t, r.Get("message").String(), word)
	}
	return r
}

// requireCode is Fails for the error of a gRPC call.
func requireCode(t *testing.T, err error, code errs.Code, words ...string) {
	t.Helper()
	require.Error(t, err)
	require.Equal(t, code, errs.From(err).Code, "%v", err)
	for _, word := range words {
		require.Contains(t, errs.From(err).Message, word)
	}
}

// Conn returns a gRPC connection to the gateway whose calls carry the caller's token, and no other metadata.
func (c Caller) Conn() grpc.ClientConnInterface {
	return tokenConn{c.Deployment.conns[c.Gateway], "Bearer " + c.Token}
}

func (c Caller) Streams() streamsv1.StreamsServiceClient {
	return streamsv1.NewStreamsServiceClient(c.Conn())
}

func (c Caller) Registry() registryv1.RegistryServiceClient {
	return registryv1.NewRegistryServiceClient(c.Conn())
}

func (c Caller) Egress() egressv1.EgressServiceClient {
	return egressv1.NewEgressServiceClient(c.Conn())
}

// goClient connects the Go SDK to the caller's gateway until the test ends.
func (c Caller) goClient(t *testing.T) *client.Client {
	t.Helper()
	connected, err := client.Connect(bounded(t), c.Gateway.GRPC, c.Token)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, connected.Close()) })
	return connected
}

// goSDK returns the caller's context on a client of its own.
func (c Caller) goSDK(t *testing.T) client.Handle {
	t.Helper()
	return c.goClient(t).Context(c.Ref)
}

// tools provides Go values by name until the test ends, and returns the handle that provides them.
func (c Caller) tools(t *testing.T, byName map[string]any) client.Handle {
	t.Helper()
	sdk := client.New(c.Conn())
	t.Cleanup(func() { assert.NoError(t, sdk.Close()) })
	for name, target := range byName {
		_, err := sdk.Context(c.Ref).Provide(bounded(t), name, target)
		require.NoError(t, err)
	}
	return sdk.Context(c.Ref)
}

type tokenConn struct {
	conn   *grpc.ClientConn
	header string
}

func (c tokenConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return c.conn.Invoke(auth.WithAuthorization(ctx, c.header), method, request, reply, options...)
}

func (c tokenConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.conn.NewStream(auth.WithAuthorization(ctx, c.header), desc, method, options...)
}

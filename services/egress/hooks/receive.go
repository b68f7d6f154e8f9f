package hooks

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// tolerance is how far a signed timestamp may be from now.
const tolerance = 5 * time.Minute

var errUnsigned error = errs.Unauthenticated.Errorf("the delivery's signature is missing, wrong, or more than %d minutes old", tolerance/time.Minute)

func (s *server) ReceiveHook(ctx context.Context, request *egressv1.ReceiveHookRequest) (*egressv1.ReceiveHookResponse, error) {
	record, err := s.find(ctx, request.GetContext(), request.GetName())
	if err != nil {
		return nil, err
	}
	hook, installer, header := record.GetHook(), record.GetInstaller(), http.Header{}
	for _, h := range request.GetHeaders() {
		header.Add(h.GetName(), h.GetValue())
	}
	d := schemes[hook.GetVerify().GetScheme()](header, request.GetBody(), hook.GetVerify())
	if !d.isRecent(time.Now()) {
		return nil, errUnsigned
	}
	p, err := s.Project(ctx, installer.GetOrigin().GetProject())
	if err != nil {
		return nil, err
	}
	d.proof.Secret = hook.GetVerify().GetSecret()
	if checked, err := p.Verify(ctx, d.proof); err != nil || !checked.GetValid() {
		return nil, cmp.Or(err, errUnsigned)
	}
	if d.challenge != "" {
		return &egressv1.ReceiveHookResponse{Body: d.challenge}, nil
	}
	// The event passes the guards that stand now, as any other append of the hook's maker does.
	_, err = s.streams.Append(auth.With(ctx, &itxv1.Envelope{Grant: installer.GetGrant()}), &streamsv1.AppendRequest{
		Namespace: installer.GetOrigin().GetContext(), Path: hook.GetStream(), Events: []*streamsv1.EventInput{d.event(request, header.Get("Content-Type"))},
	})
	if errs.Is(err, errs.Conflict) { // It is a retry whose body differs, as Stripe's does in its count of pending webhooks.
		err = nil
	}
	return &egressv1.ReceiveHookResponse{}, err
}

// find returns a hook whose context exists and whose maker's grant stands.
func (s *server) find(ctx context.Context, ref, name string) (*egressv1.HookRecord, error) {
	admit := func(grant *itxv1.Grant) (*itxv1.Scope, error) {
		admitted, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: grant, Ref: ref, CheckToken: true})
		if err != nil && !errs.IsTransient(err) {
			err = errNoHook
		}
		return admitted.GetOrigin(), err
	}
	at, err := admit(auth.Installed(nil, ident.Parse(ref).Project()))
	if err != nil {
		return nil, err
	}
	record, err := s.read(ctx, at, name)
	if grant := record.GetInstaller().GetGrant(); err == nil && auth.Revocable(grant) {
		_, err = admit(grant)
	}
	return record, err
}

// event returns the event of a delivery. Its key comes only from what was signed, so a replay with other headers is the same event.
func (d delivery) event(request *egressv1.ReceiveHookRequest, contentType string) *streamsv1.EventInput {
	identity := sha256.Sum256(request.GetBody())
	if d.id != "" {
		identity = sha256.Sum256([]byte(d.id))
	}
	kind := d.kind
	if !eventKind.MatchString(kind) {
		kind = "received"
	}
	metadata := map[string]string{"hook": request.GetName()}
	if id := cmp.Or(d.id, d.unsignedID); id != "" {
		metadata["deliveryId"] = naming.Clip(id, 256)
	}
	text, _ := json.Marshal(metadata, json.Deterministic(true), value.Lenient) // Strings cannot fail.
	return &streamsv1.EventInput{
		Type: request.GetName() + "/" + kind, Payload: string(payloadOf(request.GetBody(), contentType)), Metadata: string(text),
		IdempotencyKey: fmt.Sprintf("hook:%s:%s:%x", request.GetContext(), request.GetName(), identity[:16]),
	}
}

var eventKind = regexp.MustCompile(`^[\w.:/-]{1,128}$`)

// payloadOf returns a body as JSON: as it is, or a form's fields, or the JSON in a form's only field "payload", or else its text or base64.
func payloadOf(body []byte, contentType string) value.Value {
	if !utf8.Valid(body) {
		return value.Of(map[string]string{"base64": base64.StdEncoding.EncodeToString(body)})
	}
	if text := value.Value(bytes.TrimSpace(textfile.Decode(body))); text != "" && text.Check() == nil {
		return text
	}
	if form, err := url.ParseQuery(string(body)); err == nil && strings.HasPrefix(contentType, "application/x-www-form-urlencoded") {
		if len(form) == 1 && form.Has("payload") {
			return payloadOf([]byte(form.Get("payload")), "")
		}
		fields := map[string]any{}
		for name, texts := range form {
			if fields[name] = texts; len(texts) == 1 {
				fields[name] = texts[0]
			}
		}
		return value.Of(fields)
	}
	return value.Of(map[string]string{"text": string(body)})
}

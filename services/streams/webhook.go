package streams

import (
	"context"
	"net/url"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func (s *Service) checkWebhook(ctx context.Context, installer *itxv1.Envelope, receiver *streamsv1.Receiver) error {
	if u, err := url.Parse(receiver.GetWebhook()); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errs.BadRequest.Errorf("receiver.webhook must be an http or https URL")
	}
	if err := s.admit(ctx, installer, "fetch"); err != nil || receiver.GetSecret() == "" {
		return err
	}
	_, err := s.vault.CheckSecrets(ctx, &egressv1.CheckSecretsRequest{
		Namespace: installer.GetOrigin().GetProject(), Caller: installer, Paths: []string{receiver.GetSecret()},
	})
	return err
}

// shown returns a receiver as any reader of the stream may see it. A webhook's path may be a credential.
func shown(receiver *streamsv1.Receiver) *streamsv1.Receiver {
	if u, err := url.Parse(receiver.GetWebhook()); err == nil && u.Host != "" {
		return &streamsv1.Receiver{Webhook: u.Scheme + "://" + u.Host}
	}
	return receiver
}

// post sends a batch to a webhook by the installer's `fetch`, which fills in the signature.
func (s *Service) post(ctx context.Context, st *stream, b batch) error {
	config := b.record.GetSubscription()
	id := "msg_" + st.messageID(config.GetKey(), b.events[0]) + "-" + strconv.FormatInt(b.events[len(b.events)-1].GetOffset(), 10)
	request := value.Request{
		Method: "POST", URL: config.GetReceiver().GetWebhook(), Redirect: "manual",
		Headers: [][2]string{
			{"content-type", "application/json"},
			{"webhook-id", id},
			{"webhook-timestamp", strconv.FormatInt(time.Now().Unix(), 10)},
			{"webhook-signature", placeholder.Signature(config.GetReceiver().GetSecret())},
		},
		Body: value.OfBytes(apijson.Marshal(&streamsv1.AppendResponse{Events: b.events})),
	}
	result, err := s.invoke(ctx, b.record.GetInstaller(), []string{"fetch"}, request.Value())
	if err != nil {
		return err
	}
	response, err := result.Response()
	if err == nil && response.Status/100 != 2 {
		return errs.CapabilityError.Errorf("the webhook answered with status %d", response.Status)
	}
	return err
}

// keepSigningSecret gives next the secret that was made for current, if it can go on signing.
func keepSigningSecret(current, next *streamsv1.SubscriptionRecord) {
	was, is := current.GetSubscription().GetReceiver(), next.GetSubscription().GetReceiver()
	if current.GetOwnsSecret() && is.GetSecret() == "" && proto.Equal(shown(was), shown(is)) && proto.Equal(current.GetInstaller(), next.GetInstaller()) {
		is.Secret = was.GetSecret()
	}
	next.OwnsSecret = current.GetOwnsSecret() && is.GetSecret() == was.GetSecret()
}

// makeSigningSecret gives a webhook that has no secret one of its own, and returns its material.
func (s *Service) makeSigningSecret(ctx context.Context, st *stream, record *streamsv1.SubscriptionRecord) (string, error) {
	receiver := record.GetSubscription().GetReceiver()
	if receiver.GetWebhook() == "" || receiver.GetSecret() != "" {
		return "", nil
	}
	made, err := s.vault.CreateSigningSecret(ctx, &egressv1.CreateSigningSecretRequest{
		Namespace: st.namespace, Url: receiver.GetWebhook(), SharedWith: record.GetInstaller().GetGrant().GetRoot().GetContext(),
	})
	receiver.Secret, record.OwnsSecret = made.GetPath(), true
	return made.GetMaterial(), err
}

// dropSigningSecret deletes the secret that was made for before, unless after still uses it. Either may be nil.
func (s *Service) dropSigningSecret(ctx context.Context, st *stream, before, after *streamsv1.SubscriptionRecord) error {
	path := before.GetSubscription().GetReceiver().GetSecret()
	if !before.GetOwnsSecret() || path == after.GetSubscription().GetReceiver().GetSecret() {
		return nil
	}
	_, err := s.vault.DeleteSigningSecret(ctx, &egressv1.DeleteSigningSecretRequest{Namespace: st.namespace, Path: path})
	return err
}

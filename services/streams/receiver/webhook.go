package receiver

import (
	"context"
	"net/url"
	"strconv"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/pastedkey"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/streams/storage"
)

func (c *Client) checkWebhook(ctx context.Context, installer *itxv1.Envelope, receiver *streamsv1.Receiver) error {
	if u, err := url.Parse(receiver.GetWebhook()); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errs.BadRequest.Errorf("receiver.webhook must be an http or https URL")
	}
	if err := pastedkey.CheckWebhook("receiver.webhook", receiver.GetWebhook()); err != nil {
		return err
	}
	if err := c.Guards.Check(ctx, installer, c.Fetch); err != nil || receiver.GetSecret() == "" {
		return err
	}
	_, err := c.Vault.CheckSecrets(ctx, &egressv1.CheckSecretsRequest{
		Namespace: installer.GetOrigin().GetProject(), Caller: installer, Paths: []string{receiver.GetSecret()},
	})
	return err
}

// post sends events to a webhook through the installer's fetch capability, which fills in the signature.
func (c *Client) post(ctx context.Context, from *storage.Ref, record *streamsv1.SubscriptionRecord, events []*streamsv1.Event) error {
	config := record.GetSubscription()
	id := "msg_" + messageID(from, config.GetKey(), events[0]) + "-" + strconv.FormatInt(events[len(events)-1].GetOffset(), 10)
	request := value.Request{
		Method: "POST", URL: config.GetReceiver().GetWebhook(), Redirect: "manual",
		Headers: [][2]string{
			{"content-type", "application/json"},
			{"webhook-id", id},
			{"webhook-timestamp", strconv.FormatInt(time.Now().Unix(), 10)},
			{"webhook-signature", placeholder.Signature(config.GetReceiver().GetSecret())},
		},
		Body: value.OfBytes(apijson.Marshal(&streamsv1.AppendResponse{Events: events})),
	}
	result, err := c.invoke(ctx, record.GetInstaller(), []string{c.Fetch}, request.Value())
	if err != nil {
		return err
	}
	response, err := result.Response()
	if err == nil && response.Status/100 != 2 {
		return errs.CapabilityError.Errorf("the webhook answered with status %d", response.Status)
	}
	return err
}

// MakeSecret gives a webhook that has no secret one of its own, and returns its material.
func (c *Client) MakeSecret(ctx context.Context, namespace string, record *streamsv1.SubscriptionRecord) (string, error) {
	receiver := record.GetSubscription().GetReceiver()
	if receiver.GetWebhook() == "" || receiver.GetSecret() != "" {
		return "", nil
	}
	made, err := c.Vault.CreateSigningSecret(ctx, &egressv1.CreateSigningSecretRequest{
		Namespace: namespace, Url: receiver.GetWebhook(), SharedWith: record.GetInstaller().GetGrant().GetRoot().GetContext(),
	})
	receiver.Secret, record.OwnsSecret = made.GetPath(), true
	return made.GetMaterial(), err
}

// DropSecret deletes the secret that was made for before, unless after still uses it. Either may be nil.
func (c *Client) DropSecret(ctx context.Context, namespace string, before, after *streamsv1.SubscriptionRecord) error {
	path := before.GetSubscription().GetReceiver().GetSecret()
	if !before.GetOwnsSecret() || path == after.GetSubscription().GetReceiver().GetSecret() {
		return nil
	}
	_, err := c.Vault.DeleteSigningSecret(ctx, &egressv1.DeleteSigningSecretRequest{Namespace: namespace, Path: path})
	return err
}

// AwaitsApproval is the reason of an attempt whose request waits for a person to decide.
const AwaitsApproval errs.Reason = "awaits-approval"

// Held returns an error with the reason [AwaitsApproval] if a request to a subscription's webhook is pending, and else nil.
func (c *Client) Held(ctx context.Context, record *streamsv1.SubscriptionRecord) error {
	installer, to := record.GetInstaller(), record.GetSubscription().GetReceiver()
	webhook, err := weburl.Parse(to.GetWebhook())
	if err != nil {
		return nil //nolint:nilerr // The receiver is no webhook.
	}
	request := &egressv1.ListApprovalsRequest{Ref: installer.GetOrigin().GetContext(), State: "pending"}
	pending, _ := c.Egress.ListApprovals(auth.With(ctx, installer), request) // Without the list, the attempt has only timed out.
	for _, approval := range pending.GetApprovals() {
		if approval.GetCall().GetUrl() == webhook.String() && approval.GetContext() == request.GetRef() {
			return errs.Unavailable.Errorf("the request waits for the approval %s", approval.GetId()).Because(AwaitsApproval)
		}
	}
	return nil
}

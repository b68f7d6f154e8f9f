package slack

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/channels"
)

// maxSection is how much text a block may have.
const maxSection = 3000

// Address implements [channels.Notifier].
func (Kind) Address(person *registryv1.Person) string { return person.GetSlackId() }

// CheckAddress implements [channels.Notifier].
func (Kind) CheckAddress(to string) error {
	if !plainID.MatchString(strings.TrimPrefix(to, "#")) {
		return errs.BadRequest.Errorf(`%.80q is not the id of a Slack channel or user, such as "C0123456789"`, to)
	}
	return nil
}

// Fits implements [channels.Notifier].
func (k Kind) Fits(text string) bool {
	parts := k.Render(text)
	return len(parts) == 1 && len(parts[0]) <= maxSection
}

// blocksTo returns a message that shows a text in a block, with more blocks after it.
func (k Kind) blocksTo(to, id, text string, more ...any) map[string]any {
	text = strings.Join(k.Render(text), "")
	message := messageTo(&agentsv1.Route{To: to}, id, text)
	section := map[string]any{"type": "section", "text": map[string]any{"type": "mrkdwn", "text": text, "verbatim": true}}
	message["blocks"] = append([]any{section}, more...)
	return message
}

// Post implements [channels.Notifier].
func (k Kind) Post(ctx context.Context, link channels.Link, to string, notice channels.Notice) (string, error) {
	button := func(verdict, label, style string) map[string]any {
		return map[string]any{
			"type": "button", "action_id": verdict, "value": notice.Approval, "style": style, "text": map[string]string{"type": "plain_text", "text": label},
		}
	}
	var actions []any
	if notice.Buttons {
		buttons := []any{button(channels.Approve, "Approve", "primary"), button(channels.Reject, "Reject", "danger")}
		actions = append(actions, map[string]any{"type": "actions", "elements": buttons})
	}
	reply, err := call(ctx, link, "chat.postMessage", k.blocksTo(to, notice.ID, notice.Text, actions...))
	// A message to a user lands in a channel that has another id.
	return cmp.Or(reply.Get("channel").Str, to) + " " + reply.Get("ts").Str, err
}

// Update implements [channels.Interactive].
func (k Kind) Update(ctx context.Context, link channels.Link, _, message, text string) error {
	channel, ts, _ := strings.Cut(message, " ")
	posted := k.blocksTo(channel, "", text)
	_, err := call(ctx, link, "chat.update", map[string]any{"channel": channel, "ts": ts, "text": posted["text"], "blocks": posted["blocks"], "parse": "none"})
	return err
}

// Answer implements [channels.Interactive].
func (Kind) Answer(ctx context.Context, link channels.Link, press *channels.Press, text string) error {
	_, err := call(ctx, link, "chat.postEphemeral", map[string]string{"channel": press.Reply, "user": press.Presser.GetSlackId(), "text": channels.Escape(text)})
	return err
}

// readPress reads the form that Slack posts for an interaction. It returns nil unless that is a button's press.
func readPress(body []byte) *channels.Press {
	form, _ := url.ParseQuery(string(body)) // A malformed one has no payload.
	payload := gjson.Parse(form.Get("payload"))
	if payload.Get("type").Str != "block_actions" {
		return nil
	}
	return &channels.Press{
		Approval: payload.Get("actions.0.value").Str, Verdict: payload.Get("actions.0.action_id").Str,
		Presser: &registryv1.FindPersonRequest{SlackId: payload.Get("user.id").Str}, Reply: payload.Get("channel.id").Str,
	}
}

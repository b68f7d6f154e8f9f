package telegram

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/channels"
)

// Address implements [channels.Notifier]. A person's id is also that of their chat with the bot.
func (Kind) Address(person *registryv1.Person) string { return person.GetTelegramId() }

var chatID = regexp.MustCompile(`^-?[1-9][0-9]{0,17}$`)

// CheckAddress implements [channels.Notifier].
func (Kind) CheckAddress(to string) error {
	if !chatID.MatchString(to) {
		return errs.BadRequest.Errorf(`%.80q is not the id of a Telegram chat, such as "-1001234567890"`, to)
	}
	return nil
}

// Fits implements [channels.Notifier].
func (k Kind) Fits(text string) bool { return len(k.Render(text)) == 1 }

// Post implements [channels.Notifier].
func (k Kind) Post(ctx context.Context, link channels.Link, to string, notice channels.Notice) (string, error) {
	if err := k.CheckAddress(to); err != nil {
		return "", err
	}
	message := messageTo(&agentsv1.Route{To: to}, strings.Join(k.Render(notice.Text), ""))
	if notice.Buttons {
		message["reply_markup"] = map[string]any{"inline_keyboard": [][]map[string]string{{
			{"text": "Approve", "callback_data": channels.Approve + ":" + notice.Approval},
			{"text": "Reject", "callback_data": channels.Reject + ":" + notice.Approval},
		}}}
	}
	reply, err := call(ctx, link, "sendMessage", message)
	return fmt.Sprint(reply.Get("result.message_id").Int()), err
}

// Update implements [channels.Interactive].
func (k Kind) Update(ctx context.Context, link channels.Link, to, message, text string) error {
	edit := messageTo(&agentsv1.Route{To: to}, strings.Join(k.Render(text), ""))
	edit["message_id"] = value.Value(message)
	_, err := call(ctx, link, "editMessageText", edit)
	return err
}

// Answer implements [channels.Interactive].
func (Kind) Answer(ctx context.Context, link channels.Link, press *channels.Press, text string) error {
	_, err := call(ctx, link, "answerCallbackQuery", map[string]any{"callback_query_id": press.Reply, "text": fmt.Sprintf("%.200s", text)})
	return err
}

func readPress(query gjson.Result) *channels.Press {
	verdict, approval, _ := strings.Cut(query.Get("data").Str, ":")
	return &channels.Press{
		Approval: approval, Verdict: verdict, Presser: &registryv1.FindPersonRequest{TelegramId: query.Get("from.id").String()}, Reply: query.Get("id").Str,
	}
}

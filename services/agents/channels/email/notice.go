package email

import (
	"context"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/channels"
)

// maxNoticeBytes keeps a notice's HTML under the size at which mail clients cut a message short.
const maxNoticeBytes = 16 << 10

// Address implements [channels.Notifier].
func (Kind) Address(person *registryv1.Person) string { return person.GetEmail() }

// CheckAddress implements [channels.Notifier].
func (Kind) CheckAddress(to string) error {
	if !plainAddress.MatchString(to) {
		return errs.BadRequest.Errorf(`%.80q is not an address, such as "ann@example.com"`, to)
	}
	return nil
}

// Fits implements [channels.Notifier].
func (Kind) Fits(text string) bool { return len(text) <= maxNoticeBytes }

// Post implements [channels.Notifier]. A mail has no buttons, since fetching a link must decide nothing.
func (k Kind) Post(ctx context.Context, link channels.Link, to string, notice channels.Notice) (string, error) {
	if err := k.CheckAddress(to); err != nil {
		return "", err
	}
	return "", send(ctx, link, &agentsv1.Route{To: to, Thread: digest([]byte(notice.Approval))}, notice.ID, notice.Subject, "auto-generated", notice.Text)
}

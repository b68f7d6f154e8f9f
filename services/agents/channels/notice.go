package channels

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

// A Notifier is a kind that can tell someone of a held call.
type Notifier interface {
	// Address returns where a person is reached, or "".
	Address(person *registryv1.Person) string
	// CheckAddress returns an error unless a notice can be sent there.
	CheckAddress(to string) error
	// Fits reports whether one message can show the whole of a text in Markdown.
	Fits(text string) bool
	// Post sends a notice, and fails as [Kind.Send] does. It returns a name for the message if the kind is [Interactive].
	Post(ctx context.Context, link Link, to string, notice Notice) (message string, err error)
}

// An Interactive kind's notices have buttons, and can be changed.
type Interactive interface {
	// Update replaces a message with a text in Markdown, which fits, and removes its buttons.
	Update(ctx context.Context, link Link, to, message, text string) error
	// Answer shows a short plain text to the one who pressed a button, and to no one else.
	Answer(ctx context.Context, link Link, press *Press, text string) error
}

// A Notice tells of a held call.
type Notice struct {
	// ID is the same on each attempt.
	ID, Approval string
	// Subject is plain text, and Text is Markdown that fits.
	Subject, Text string
	// Buttons says that the text shows the whole call, so that it may be decided there.
	Buttons bool
}

// The verdicts, as buttons and approvals name them.
const (
	Approve = "approve"
	Reject  = "reject"
)

// A Press is a press of a notice's button, in a request that has proved where it is from.
type Press struct {
	Approval, Verdict string
	// Presser has the id of who pressed.
	Presser *registryv1.FindPersonRequest
	// Reply says where [Interactive.Answer] goes.
	Reply string
}

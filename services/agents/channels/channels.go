// Package channels is the contract between the agents service and the places where people talk to agents.
// Each kind of channel is a package below, which knows a wire format and keeps no state.
package channels

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
)

// A Kind is one kind of channel.
type Kind interface {
	// Prepare checks a new connection and fills in its defaults. It returns the secrets that it needs.
	Prepare(connection *agentsv1.Channel) ([]Secret, error)

	// Receive reads a request to the hook. It fails with UNAUTHENTICATED unless the request proves where it is
	// from. One that does, but is malformed or has nothing for an agent, gives an Inbound with no thread.
	Receive(ctx context.Context, link Link, header http.Header, body []byte) (Inbound, error)

	// Render returns the parts that a text in Markdown is sent in. Whatever the text holds, they mention no one, and
	// have no markup but its styles.
	Render(text string) []string

	// Send sends one part. The id is the same on each attempt. A [*RetryError] says
	// to try later. UNAVAILABLE and TIMEOUT say that the part may have arrived, and any other error that it never will.
	Send(ctx context.Context, link Link, to *agentsv1.Route, id, text string) error
}

// A Finder is a kind that can tell whether a part has arrived.
type Finder interface {
	Find(ctx context.Context, link Link, to *agentsv1.Route, id, text string) (found bool, err error)
}

// A Historian is a kind whose threads can begin before an agent is called into them.
type Historian interface {
	// Earlier returns what a thread had before a message, a line for each, or "".
	Earlier(ctx context.Context, link Link, before *agentsv1.Route) (string, error)
}

// A Downloader is a kind whose messages only refer to their files.
type Downloader interface {
	Download(ctx context.Context, link Link, file File) ([]byte, error)
}

// A File comes with a message. It has its data, or a reference for a [Downloader].
type File struct {
	Name, MediaType string
	Size            int64
	Data            []byte
	Ref             string
}

// A Presenter is a kind that shows an agent at work. Repeating a call does no harm.
type Presenter interface {
	// Mark marks a message as being worked on, or unmarks it.
	Mark(ctx context.Context, link Link, message *agentsv1.Route, marked bool) error
	// Status shows what the agent is doing, where a thread can, or for "" shows nothing.
	Status(ctx context.Context, link Link, thread *agentsv1.Route, status string) error
}

// A Secret is one of a connection's secrets.
type Secret struct {
	Name string
	// Field holds the secret's path. Until the secret is stored, it may hold its text.
	Field *string
	// Origins and Place say where it is sent. One with no origins only verifies what arrives.
	Origins []string
	Place   string
}

// An Inbound is what a request to a hook carries.
type Inbound struct {
	// Reply is the body of the answer to the request.
	Reply string
	// Thread is the rest of the path of the thread's agent.
	Thread []string
	// ID is the same each time that the message is delivered.
	ID, Text string
	Files    []File
	// Press is set, alone, if someone pressed the button of a notice.
	Press *Press
	// Refused says why a genuine request's message is not passed on, if its owner would want to know.
	Refused string
	// Sender is how the model is told who wrote, and Names are the entries of an allow list that admit them.
	Sender string
	Names  []string
	// StartsAgent says that the message starts an agent in a thread that has none.
	StartsAgent bool
	Route       *agentsv1.Route
}

// A Link is a connection, with the means to reach its service.
type Link struct {
	*agentsv1.Channel
	Egress
}

// Egress is what a connection needs of the egress service. Secrets stay there, and are named by their paths.
type Egress interface {
	// Post sends a body as it is, with no placeholder filled in. A status of 429, or of 500 or more, is a [*RetryError].
	Post(ctx context.Context, url string, header http.Header, body []byte) (reply []byte, err error)
	// Get returns the body of a response whose status is 200.
	Get(ctx context.Context, url string, header http.Header) ([]byte, error)
	// Verify fails with UNAUTHENTICATED unless the proof holds.
	Verify(ctx context.Context, proof *egressv1.VerifyRequest) error
	SendMail(ctx context.Context, mail *egressv1.SendMailRequest) error
}

// A RetryError says that a request had no effect, and may succeed later.
type RetryError struct {
	Err error
	// After is how long the other side asked for.
	After time.Duration
}

func (e *RetryError) Error() string { return e.Err.Error() }

// ErrUnverified is the error of a request to a hook that does not prove where it is from.
var ErrUnverified error = errs.Unauthenticated.Errorf("the request's signature or token is missing, wrong or more than five minutes old")

// Fresh reports whether a signed time, in Unix seconds, is near enough to now.
func Fresh(timestamp string) bool {
	seconds, err := strconv.ParseInt(timestamp, 10, 64)
	return err == nil && time.Since(time.Unix(seconds, 0)).Abs() <= 5*time.Minute
}

// API gives a connection the usual URL of its API unless it has another, and returns the origin.
func API(connection *agentsv1.Channel, usual string) (origin string, _ error) {
	connection.ApiUrl = cmp.Or(strings.TrimSuffix(connection.GetApiUrl(), "/"), usual)
	u, err := url.Parse(connection.GetApiUrl())
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", errs.BadRequest.Errorf("apiUrl must be an http or https URL with no user or query, such as %q", usual)
	}
	return u.Scheme + "://" + u.Host, nil
}

// Placeholder returns the text that stands for a secret in a request.
func Placeholder(path string) string {
	return placeholder.Placeholder{Function: placeholder.GetSecret, Path: path}.String()
}

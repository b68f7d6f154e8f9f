package door

import (
	"context"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
)

// UploadTime is how long a client may take to send a large body.
const UploadTime = 5 * time.Minute

// A Budget bounds the memory that large bodies take, in all and for each share. Small ones are not counted.
//
// A method that returns done never returns it nil. Call it once the request has been answered, even after an error.
type Budget struct {
	shares       *admission.Shares
	authenticate admission.GrantLookup
}

// NewBudget returns a budget of its own. It asks the registry on conn whose a token is.
func NewBudget(conn grpc.ClientConnInterface) *Budget {
	return &Budget{admission.NewShares(), admission.NewGrantLookup(conn)}
}

// A Share returns the key that a large body counts against, or an error that refuses the body unread.
type Share func() (admission.Share, error)

// Named returns the share with a key, for a door that takes no token.
func Named(key string) Share {
	return func() (admission.Share, error) { return admission.Share{Project: key}, nil }
}

// Caller returns the share of the token in ctx.
func (b *Budget) Caller(ctx context.Context) Share {
	return func() (admission.Share, error) {
		grant, err := b.authenticate(ctx)
		return admission.ShareOf(grant), err
	}
}

// Reserve waits until there is room for a body of a size, which is -1 if it is not known.
func (b *Budget) Reserve(ctx context.Context, size, limit int64, share Share) (done func(), err error) {
	if size >= 0 && size <= admission.SmallMessage {
		return func() {}, nil
	}
	if size < 0 || size > limit {
		size = limit
	}
	key, err := share()
	if err != nil {
		return func() {}, err
	}
	return b.shares.Reserve(ctx, key, size)
}

// Read reserves room for a request's body, and returns the body.
func (b *Budget) Read(w http.ResponseWriter, r *http.Request, limit int64, share Share) (body []byte, done func(), err error) {
	size := r.ContentLength
	if size > limit {
		return nil, func() {}, tooLarge(limit)
	}
	if done, err = b.Reserve(r.Context(), size, limit, share); err != nil {
		return nil, done, err
	}
	if size < 0 || size > admission.SmallMessage {
		defer LimitReadTime(w, UploadTime)()
	}
	if size >= 0 {
		body = make([]byte, size)
		_, err = io.ReadFull(r.Body, body)
	} else if body, err = io.ReadAll(io.LimitReader(r.Body, limit+1)); int64(len(body)) > limit {
		return nil, done, tooLarge(limit)
	}
	if err != nil {
		return nil, done, errs.BadRequest.Errorf("the request's body was cut short; send it again")
	}
	return body, done, nil
}

func tooLarge(limit int64) error {
	return errs.LimitExceeded.Errorf("the request is over the limit of %d MiB; send it in parts", limit>>20)
}

// ReadText is Read for the text of a request whose token is in ctx. It returns UTF-8.
func (b *Budget) ReadText(ctx context.Context, w http.ResponseWriter, r *http.Request) (text []byte, done func(), err error) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, func() {}, errs.BadRequest.Errorf("the body has the Content-Encoding %.40q; send it uncompressed", encoding)
	}
	text, done, err = b.Read(w, r, limits.MessageBytes, b.Caller(ctx))
	return textfile.Decode(text), done, err
}

// Download makes a call, perhaps twice if it is idempotent, and counts a large reply against the token in ctx until release, if
// it is not nil, is called.
func (b *Budget) Download(ctx context.Context, idempotent bool, reply proto.Message, call func() error) (release func(), err error) {
	return b.shares.Call(ctx, func() admission.Share {
		key, _ := b.Caller(ctx)() // The call has just been authenticated.
		return key
	}, idempotent, reply, call)
}

// LimitReadTime makes reads of a request's body fail after a time, until lift is called.
func LimitReadTime(w http.ResponseWriter, d time.Duration) (lift func()) {
	connection := http.NewResponseController(w)
	_ = connection.SetReadDeadline(time.Now().Add(d)) // HTTP/1 and HTTP/2 both support it.
	return func() { _ = connection.SetReadDeadline(time.Time{}) }
}

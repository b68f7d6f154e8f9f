package gateway

import (
	"context"
	"io"
	"net/http"
	"time"

	"google.golang.org/grpc"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

const uploadTime = 5 * time.Minute

// uploads bound the memory that the bodies of requests take.
type uploads struct {
	shares  *rpc.Shares
	doorman rpc.Doorman
}

func newUploads(conn grpc.ClientConnInterface) *uploads {
	return &uploads{rpc.NewShares(), rpc.NewDoorman(conn)}
}

// An owner returns whose share a large body counts against, or refuses it.
type owner func() (string, error)

// bearer returns the owner of a request whose token is in ctx.
func (u *uploads) bearer(ctx context.Context) owner {
	return func() (string, error) {
		grant, err := u.doorman(ctx)
		return rpc.ShareOf(grant), err
	}
}

// reserve waits until there is room for a body of a size, which is -1 if it is not known. The body counts as its
// owner's until done is called.
func (u *uploads) reserve(ctx context.Context, size, limit int64, of owner) (done func(), err error) {
	if size >= 0 && size <= rpc.SmallMessage {
		return func() {}, nil
	}
	if size < 0 || size > limit {
		size = limit
	}
	key, err := of()
	if err != nil {
		return func() {}, err
	}
	return u.shares.Reserve(ctx, key, size)
}

// read returns a request's body, after it has reserved room for it.
func (u *uploads) read(w http.ResponseWriter, r *http.Request, limit int64, of owner) (body []byte, done func(), err error) {
	done = func() {}
	tooLarge := func() error {
		return errs.LimitExceeded.Errorf("the request is over the limit of %d MiB; send it in parts", limit>>20)
	}
	size := r.ContentLength
	if size > limit {
		return nil, done, tooLarge()
	}
	if done, err = u.reserve(r.Context(), size, limit, of); err != nil {
		return nil, done, err
	}
	if size < 0 || size > rpc.SmallMessage {
		connection := http.NewResponseController(w)
		_ = connection.SetReadDeadline(time.Now().Add(uploadTime)) // Both versions of HTTP have one.
		defer connection.SetReadDeadline(time.Time{})              //nolint:errcheck // Likewise.
	}
	if size >= 0 {
		body = make([]byte, size)
		_, err = io.ReadFull(r.Body, body)
	} else if body, err = io.ReadAll(io.LimitReader(r.Body, limit+1)); int64(len(body)) > limit {
		return nil, done, tooLarge()
	}
	if err != nil {
		return nil, done, errs.BadRequest.Errorf("the request's body was cut short; send it again")
	}
	return body, done, nil
}

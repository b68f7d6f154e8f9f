package rpc

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/fair"
)

// SmallUpload is the size of a request that counts against no share.
const SmallUpload = 64 << 10

// Uploads bound the memory that requests take at one door.
type Uploads struct {
	held, reading fair.Gate
}

// NewUploads returns the bounds of a door.
func NewUploads() *Uploads {
	const patience = 30 * time.Second
	return &Uploads{
		held:    fair.Gate{What: "the MiB of requests in flight", Total: 256, PerKey: 96, Patience: patience},
		reading: fair.Gate{What: "the gRPC requests that are being read", Total: 64, PerKey: 16, Patience: patience},
	}
}

// Reserve waits until a share has room for a request of a size, which then counts until done is called.
func (u *Uploads) Reserve(ctx context.Context, share string, size int64) (done func(), err error) {
	if size <= SmallUpload {
		return func() {}, nil
	}
	units := int((size-1)>>20) + 1
	if err := u.held.Enter(ctx, share, units); err != nil {
		return func() {}, err
	}
	return func() { u.held.Leave(share, units) }, nil
}

// receive reads a gRPC request and reserves room for it. Its size is known only then, so few are read at a time.
func (u *Uploads) receive(ctx context.Context, share string, request proto.Message, decode func(any) error) (done func(), err error) {
	if err := u.reading.Enter(ctx, share, 1); err != nil {
		return nil, err
	}
	defer u.reading.Leave(share, 1)
	if err := decode(request); err != nil {
		return nil, err
	}
	size := proto.Size(request)
	if size > MaxMessageBytes { // A shared port takes the larger messages of peers.
		return nil, ErrTooLarge
	}
	return u.Reserve(ctx, share, int64(size))
}

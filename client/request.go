package client

import (
	"context"
	"errors"
	"iter"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

// A unary is a method of a generated client.
type unary[Request, Reply any] func(context.Context, Request, ...grpc.CallOption) (Reply, error)

// once sends a request that is not idempotent, and so is not retried.
func once[Request, Reply any](ctx context.Context, method unary[Request, Reply], request Request) (Reply, error) {
	reply, err := method(ctx, request)
	return reply, withCode(ctx, err)
}

// repeat sends an idempotent request, and retries it while the server is unavailable.
func repeat[Request, Reply any](ctx context.Context, method unary[Request, Reply], request Request) (reply Reply, err error) {
	err = wait.Retry(ctx, func() (bool, error) {
		reply, err = method(ctx, request)
		return errs.Is(err, Unavailable) && !errors.Is(err, ErrClosed), err
	})
	return reply, withCode(ctx, err)
}

const (
	// pageSize is how many items of a list are asked for at once.
	pageSize = 1000
	// largePageBytes is below the size at which the server ends any page early. A page with fewer items than
	// were asked for is known to be the last only if it is smaller than this.
	largePageBytes = 1 << 20
)

// pages iterates over a list. An error is the last thing that it yields.
func pages[T proto.Message](key func(T) string, page func(after string) ([]T, error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for after := ""; ; {
			items, err := page(after)
			if err != nil {
				yield(*new(T), err)
				return
			}
			size := 0
			for _, item := range items {
				size += proto.Size(item)
				if !yield(item, nil) {
					return
				}
			}
			if len(items) < pageSize && size < largePageBytes {
				return
			}
			after = key(items[len(items)-1])
		}
	}
}

// Collect returns all that an iterator yields before its end or its error.
func Collect[T any](items iter.Seq2[T, error]) ([]T, error) {
	var all []T
	for item, err := range items {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

// units returns d in whole units. It rounds away from zero, because in the API zero means the default.
func units(d, unit time.Duration) int64 {
	if d < 0 {
		return int64((d - unit + 1) / unit)
	}
	return int64((d + unit - 1) / unit)
}

func millis(d time.Duration) int64 { return units(d, time.Millisecond) }

package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

// The time that a command gets doubles with each attempt. The first is short, so that a replica soon leaves a
// connection to a server that has gone. The later ones are for a machine that is only busy.
const (
	firstTimeout = time.Second
	lastTimeout  = 4 * time.Second
)

// retryTimeouts runs commands that may be repeated, and again if they time out.
func retryTimeouts(ctx context.Context, commands func(context.Context) error) error {
	for began, timeout := time.Now(), firstTimeout; ; timeout *= 2 {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := commands(attempt)
		cancel()
		if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() || ctx.Err() != nil {
			return err
		}
		if timeout >= lastTimeout {
			return fmt.Errorf("no answer from Redis in %v: it is unreachable or stalled, or this machine is overloaded", time.Since(began).Round(time.Second))
		}
	}
}

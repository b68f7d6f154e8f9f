// Package wait has timers, retries and notifications that respect a context.
package wait

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// For waits for d, and returns the cause if ctx ends first.
func For(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Backoff returns delays that double from about first to about longest, with jitter.
func Backoff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2, RandomizationFactor: 0.25}
}

// RetryTime is how long a call waits for a shard or a service to come back before it fails.
const RetryTime = 12 * time.Second

// Retry runs attempt until it returns again == false, ctx ends, or failures have gone on for
// [RetryTime]. It returns the last error.
func Retry(ctx context.Context, attempt func() (again bool, err error)) error {
	again, err := attempt()
	if !again {
		return err
	}
	delays, giveUp := Backoff(5*time.Millisecond, 200*time.Millisecond), time.Now().Add(RetryTime)
	for again && time.Now().Before(giveUp) && For(ctx, delays.NextBackOff()) == nil {
		again, err = attempt()
	}
	return err
}

// Either returns a context with the values and deadline of ctx that also ends, with the same cause, when
// other does. Call the function when done with it.
func Either(ctx, other context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

package processor

import (
	"bytes"
	"context"
	"encoding/json"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/wI2L/jsondiff"

	"github.com/itx/itx/internal/wire/value"
)

// WaitUntilProcessed returns once the state has consumed the event at an offset, or ctx or the tenure ends.
func (f *Fold[S]) WaitUntilProcessed(ctx context.Context, offset int64) error {
	for caughtUp := false; ; caughtUp = true {
		advanced := f.advanced.Next()
		if f.View(func(S) {}) >= offset {
			return nil
		}
		if !caughtUp {
			// The event may have been committed by someone else, and not through the fold.
			if _, err := f.catchUp(ctx); err != nil {
				return err
			}
			continue
		}
		if err := f.await(ctx, advanced); err != nil {
			return err
		}
	}
}

func (f *Fold[S]) await(ctx context.Context, advanced <-chan struct{}) error {
	select {
	case <-advanced:
		return nil
	case <-f.tenure.Context().Done():
		return context.Cause(f.tenure.Context())
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// An Update is a step of live state: the whole State first, and after that a JSON Patch (RFC 6902).
type Update struct {
	Offset       int64
	State, Patch value.Value
}

// Apply returns the state after u, given the one before it.
func (u Update) Apply(before value.Value) (value.Value, error) {
	if u.Patch == "" {
		return u.State, nil
	}
	patch, err := jsonpatch.DecodePatch([]byte(u.Patch))
	if err != nil {
		return "", err
	}
	after, err := patch.ApplyWithOptions([]byte(before), &jsonpatch.ApplyOptions{})
	return value.Value(after), err
}

// Watch sends the JSON that show makes of the state, and then an update each time that changes. A slow
// receiver gets several changes as one, and never delays the fold. Watch returns when ctx or the tenure
// ends, or show or send fails.
func (f *Fold[S]) Watch(ctx context.Context, show func(S) (value.Value, error), send func(Update) error) error {
	var shown value.Value
	for {
		advanced := f.advanced.Next()
		var update Update
		var err error
		update.Offset = f.View(func(state S) { update.State, err = show(state) })
		if err != nil {
			return err
		}
		if current := update.State; current != shown {
			if shown != "" {
				if update.Patch, err = diff(shown, current); err != nil {
					return err
				}
				update.State = ""
			}
			if err := send(update); err != nil {
				return err
			}
			shown = current
		}
		if err := f.await(ctx, advanced); err != nil {
			return err
		}
	}
}

func diff(before, after value.Value) (value.Value, error) {
	patch, err := jsondiff.CompareJSON([]byte(before), []byte(after), jsondiff.UnmarshalFunc(exactNumbers))
	if err != nil || len(patch) == 0 {
		return "[]", err
	}
	return value.Of(patch), nil
}

// exactNumbers reads JSON without passing its numbers through float64.
func exactNumbers(text []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(into)
}

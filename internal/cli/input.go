package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
)

// nameOf returns what messages call a file, or "-".
func nameOf(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// readText returns the text of a file, or for "-" of standard input.
func (a *app) readText(ctx context.Context, path string, limit int64) (string, error) {
	from := a.stdin
	if path != "-" {
		var err error
		if from, err = os.Open(path); err != nil { //nolint:gosec // The user names it.
			return "", err
		}
		defer from.Close() //nolint:errcheck // It is only read.
	}
	content, err := interruptibly(ctx, func() ([]byte, error) { return io.ReadAll(io.LimitReader(textfile.NewReader(from), limit+1)) })
	if err != nil {
		return "", err
	}
	if int64(len(content)) > limit {
		return "", client.LimitExceeded.Errorf("%s is over the limit of %s", nameOf(path), humanize.IBytes(uint64(limit))) //nolint:gosec // Positive.
	}
	text, line := string(content), 0
	for content := range strings.Lines(text) {
		if line++; !utf8.ValidString(content) || strings.ContainsRune(content, 0) {
			return "", client.BadRequest.Errorf("%s, line %d: the text is not UTF-8; save it as UTF-8", nameOf(path), line)
		}
	}
	return text, nil
}

// readProse is readText for text that a model will read, whose lines end the same however it was saved.
func (a *app) readProse(ctx context.Context, path string) (string, error) {
	text, err := a.readText(ctx, path, rpc.MaxMessageBytes)
	return strings.ReplaceAll(text, "\r\n", "\n"), err
}

// interruptibly returns what read does, or leaves it blocked when ctx ends.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return *new(T), context.Cause(ctx)
	}
}

// jsonOrText returns an argument that is JSON as it is, and any other as a string. One that only starts
// like JSON is a mistake.
func jsonOrText(text string) (value.Value, error) {
	trimmed := strings.TrimSpace(text)
	err := value.Value(trimmed).Check()
	switch {
	case !utf8.ValidString(text):
		return "", client.BadRequest.Errorf("the text is not UTF-8")
	case trimmed != "" && err == nil:
		return value.Value(trimmed), nil
	case strings.IndexAny(trimmed, `{["`) == 0:
		return "", err
	}
	return value.Of(text), nil
}

// at says where an error happened, and keeps its code.
func at(err error, format string, args ...any) error {
	return errs.From(err).Prefixf("%s", fmt.Sprintf(format, args...))
}

// atLine is at for an offset in the text of a named input.
func atLine(err error, name, text string, offset int) error {
	return at(err, "%s, line %d", name, 1+strings.Count(text[:min(offset, len(text))], "\n"))
}

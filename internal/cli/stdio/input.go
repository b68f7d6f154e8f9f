package stdio

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/limits"
)

// NameOf returns what messages call a file, or "-".
func NameOf(path string) string {
	if path == "-" {
		return "standard input"
	}
	return path
}

// ReadText returns the text of a file, or for "-" of standard input.
func (s *Streams) ReadText(ctx context.Context, path string, limit int64) (string, error) {
	from := s.In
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
		return "", client.LimitExceeded.Errorf("%s is over the limit of %s", NameOf(path), humanize.IBytes(uint64(limit))) //nolint:gosec // Positive.
	}
	text, line := string(content), 0
	for content := range strings.Lines(text) {
		line++
		if !utf8.ValidString(content) || strings.ContainsRune(content, 0) {
			return "", client.BadRequest.Errorf("%s, line %d: the text is not UTF-8; save it as UTF-8", NameOf(path), line)
		}
	}
	return text, nil
}

// ReadProse is ReadText with CRLF turned into LF, for text that must not depend on the system that saved it.
func (s *Streams) ReadProse(ctx context.Context, path string) (string, error) {
	text, err := s.ReadText(ctx, path, limits.MessageBytes)
	return strings.ReplaceAll(text, "\r\n", "\n"), err
}

// interruptibly returns the result of read. If ctx ends first, it returns at once and abandons the read.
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

// maxLineBytes is more than a message may have, so that the server says what the limit is.
const maxLineBytes = 1 << 20

// EachLine passes on each line of the input that is not blank. At a terminal it prompts, and goes on after an error.
func (s *Streams) EachLine(ctx context.Context, send func(string) error) error {
	lines, person := bufio.NewScanner(s.In), IsTerminal(s.In)
	if !person { // At a terminal, looking for a byte order mark would hold back a short first line.
		lines = bufio.NewScanner(textfile.NewReader(s.In))
	}
	lines.Buffer(nil, maxLineBytes)
	for {
		if person {
			_, _ = io.WriteString(s.Err, "> ") // The input is read all the same.
		}
		if more, err := interruptibly(ctx, func() (bool, error) { return lines.Scan(), lines.Err() }); !more {
			return err
		}
		if text := strings.TrimSpace(lines.Text()); text != "" {
			if err := send(text); err != nil && person && ctx.Err() == nil {
				s.Report(err)
			} else if err != nil {
				return err
			}
		}
	}
}

const maxMaterialInput = 1 << 20

// ReadSecret prompts for a secret without echo at a terminal, and otherwise reads all of standard input.
func (s *Streams) ReadSecret(ctx context.Context, prompt string) (text string, err error) {
	if IsTerminal(s.In) {
		text, err = s.promptHidden(ctx, prompt+": ")
	} else {
		text, err = s.ReadText(ctx, "-", maxMaterialInput)
	}
	text = strings.TrimRight(text, "\r\n")
	if err == nil && text == "" {
		err = client.BadRequest.Errorf("the secret is empty; pipe it to standard input, or type it at the prompt")
	}
	return text, err
}

func (s *Streams) promptHidden(ctx context.Context, prompt string) (string, error) {
	fd := int(s.In.Fd()) //nolint:gosec // A descriptor is small.
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(fd, state) //nolint:errcheck // It matters only after an interrupt, which is the error to tell.
	_, _ = fmt.Fprint(s.Err, Printable(prompt))
	defer s.Note("")
	typed, err := interruptibly(ctx, func() ([]byte, error) { return term.ReadPassword(fd) })
	return string(typed), err
}

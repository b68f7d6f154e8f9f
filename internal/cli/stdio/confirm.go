package stdio

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

// Confirm asks a question on standard error, and returns an error unless the answer is yes.
func (s *Streams) Confirm(ctx context.Context, question string) error {
	_, _ = fmt.Fprintf(s.Err, "%s [y/N] ", question) // As with a note, there is nowhere to report a failure.
	answer, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(s.In).ReadString('\n') })
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was changed")
	}
	return nil
}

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
	yes, err := s.ask(ctx, question)
	if err == nil && !yes {
		err = errors.New("nothing was changed")
	}
	return err
}

// YesOrNo asks a person at a terminal a question whose answer is no by default. With no terminal it asks nothing.
func (s *Streams) YesOrNo(ctx context.Context, question string) (yes bool, _ error) {
	if s.JSON || !IsTerminal(s.In) {
		return false, nil
	}
	return s.ask(ctx, question)
}

func (s *Streams) ask(ctx context.Context, question string) (yes bool, _ error) {
	_, _ = fmt.Fprintf(s.Err, "%s [y/N] ", question) // As with a note, there is nowhere to report a failure.
	answer, err := interruptibly(ctx, func() (string, error) { return bufio.NewReader(s.In).ReadString('\n') })
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes", nil
}

package stdio

import (
	"bufio"
	"context"
	"fmt"
	"strings"
)

// YesOrNo asks a person at a terminal a question whose answer is no by default. With no terminal it asks nothing.
func (s *Streams) YesOrNo(ctx context.Context, question string) (yes bool, _ error) {
	if s.JSON || !IsTerminal(s.In) {
		return false, nil
	}
	_, _ = fmt.Fprintf(s.Err, "%s [y/N] ", question) // The answer is read all the same.
	lines := bufio.NewScanner(s.In)
	return interruptibly(ctx, func() (bool, error) {
		return lines.Scan() && strings.HasPrefix(strings.ToLower(strings.TrimSpace(lines.Text())), "y"), lines.Err()
	})
}

// Package provider answers the calls of a live capability with a local program.
package provider

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/wire/value"
)

const (
	maxProgramOutput = 16 << 20
	// errorTail is how much of a failed program's standard error its caller sees.
	errorTail = 2 << 10
)

var errTooMuchOutput = client.LimitExceeded.Errorf("the program wrote more than %d MiB", maxProgramOutput>>20)

// A Program answers each call with a run of a command. No part of a call reaches its arguments or a shell.
type Program struct {
	argv   []string
	stderr io.Writer
	slots  chan struct{}
}

// NewProgram returns a Program that runs at most concurrency commands at once. More calls wait.
func NewProgram(argv []string, stderr io.Writer, concurrency int) *Program {
	return &Program{argv: argv, stderr: stderr, slots: make(chan struct{}, max(concurrency, 1))}
}

// Call implements [client.Handler].
func (p *Program) Call(ctx context.Context, call client.Invocation) (any, error) {
	args, err := plainArguments(call)
	if err != nil {
		return nil, err
	}
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	output, err := p.run(ctx, `{"path":`+value.Of(append([]string{}, call.Path...))+`,"args":`+value.Array(args...)+"}\n")
	if err != nil {
		return nil, err
	}
	var result client.Value
	switch trimmed := bytes.TrimSpace(output); {
	case !utf8.Valid(output):
		return output, nil
	case len(trimmed) == 0:
		return result, nil
	case value.Value(trimmed).Check() == nil:
		err = result.UnmarshalJSON(trimmed)
		return result, err
	}
	return strings.TrimRight(string(output), "\r\n"), nil
}

func plainArguments(call client.Invocation) ([]value.Value, error) {
	args := make([]value.Value, len(call.Args))
	for i, arg := range call.Args {
		text, err := arg.MarshalJSON()
		if err != nil {
			return nil, client.BadRequest.Errorf("argument %d cannot be given to a program, which takes only JSON", i+1)
		}
		args[i] = value.Value(text)
	}
	return args, nil
}

func (p *Program) run(ctx context.Context, input value.Value) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	output, diagnostics := &boundedOutput{overflow: cancel}, new(lastOutput)
	cmd := exec.CommandContext(ctx, p.argv[0], p.argv[1:]...) //nolint:gosec // The user's own command line.
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(string(input)), output, io.MultiWriter(diagnostics, p.stderr)
	cmd.Env = environment()
	// Cancelling a call kills the program and every process that it started.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	err := cmd.Run()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		message := "the program failed with " + err.Error()
		if said := strings.TrimSpace(strings.ToValidUTF8(string(*diagnostics), "")); said != "" {
			message += ": " + said
		}
		return nil, client.CapabilityError.Errorf("%s", message)
	}
	return output.content, nil
}

// Close waits for the commands that are running, and lets no more start.
func (p *Program) Close() {
	for range cap(p.slots) {
		p.slots <- struct{}{}
	}
}

type boundedOutput struct {
	content  []byte
	overflow context.CancelCauseFunc
}

func (b *boundedOutput) Write(p []byte) (int, error) {
	if len(b.content)+len(p) > maxProgramOutput {
		b.overflow(errTooMuchOutput)
		return 0, errTooMuchOutput
	}
	b.content = append(b.content, p...)
	return len(p), nil
}

// lastOutput keeps the last [errorTail] bytes.
type lastOutput []byte

func (l *lastOutput) Write(p []byte) (int, error) {
	all := append(*l, p...)
	*l = all[max(0, len(all)-errorTail):]
	return len(p), nil
}

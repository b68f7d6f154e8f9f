// Package repl evaluates lines of TypeScript against a context, and keeps what they declare.
//
// The lines run in a sandbox on the user's machine, for as long as the user likes. Their calls go to the
// server on a session, under the user's token, so what they provide is live until the REPL ends.
package repl

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/evanw/esbuild/pkg/api"
	"google.golang.org/grpc"

	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/value"
)

//go:embed loop.js
var loop string

const (
	forever = 365 * 24 * time.Hour
	// readCall is the path by which loop.js asks for the next statements. No capability's name has a space.
	readCall = "repl read"
)

// A Terminal is where a REPL reads its lines and prints its output.
type Terminal interface {
	// ReadLine returns io.EOF at the end. continued says that the previous line left a statement unfinished.
	ReadLine(continued bool) (string, error)
	// Print shows a line of the console, a result, or with the level "error" what was thrown.
	Print(level, text string)
}

// Run evaluates the terminal's lines against a context until they end, and returns how many failed.
func Run(ctx context.Context, conn grpc.ClientConnInterface, contextID string, terminal Terminal) (failures int, err error) {
	pool := sandbox.NewPool(sandbox.Config{
		Limits: sandbox.Limits{CPU: forever, Wall: forever, Memory: 1 << 30, LogBytes: math.MaxInt32, LogLines: math.MaxInt32},
		Logger: slog.New(slog.DiscardHandler),
	})
	defer pool.Close()
	link := newLink(ctx, conn, ident.New("repl"))
	defer link.close()
	in := &input{terminal: terminal}
	link.run = pool.NewRun(sandbox.Script{
		Project: "repl", Class: sandbox.Owner, Code: loop, Context: contextID, Session: link.session,
		Console: func(log sandbox.Log) { terminal.Print(log.Level, log.Message) },
	}, func(ctx context.Context, call sandbox.Call) (value.Value, error) {
		if len(call.Path) == 1 && call.Path[0] == readCall {
			return in.next()
		}
		return link.call(ctx, call)
	})
	outcome, err := link.run.Wait(ctx)
	if err == nil {
		err = outcome.Result.Decode(&failures)
	}
	if err != nil {
		return 0, err
	}
	return failures + in.failures, nil
}

// An input turns lines into JavaScript.
type input struct {
	terminal Terminal
	failures int
}

// next returns the next whole statements as a string, or null at the end.
func (in *input) next() (value.Value, error) {
	for source := ""; ; {
		line, err := in.terminal.ReadLine(source != "")
		ended := errors.Is(err, io.EOF) || strings.TrimSpace(line) == ".exit"
		switch {
		case ended && source != "":
			in.fail("the input ended in the middle of a statement")
			fallthrough
		case ended:
			return value.Null, nil
		case err != nil:
			return "", err
		}
		source += line + "\n"
		code, fault := transpile(source)
		switch {
		case fault == nil && code != "":
			return value.Of(code), nil
		case fault != nil && unfinished(fault):
			continue
		case fault != nil:
			in.fail(fault.Text)
		}
		source = ""
	}
}

func (in *input) fail(reason string) {
	in.failures++
	in.terminal.Print("error", "SyntaxError: "+reason)
}

// transpile returns JavaScript in which each statement starts a line.
func transpile(source string) (code string, fault *api.Message) {
	options := api.TransformOptions{Loader: api.LoaderTS, Charset: api.CharsetUTF8}
	if strings.HasPrefix(strings.TrimSpace(source), "{") { // An object is likelier than a block.
		if result := api.Transform("("+source+")", options); len(result.Errors) == 0 {
			return string(result.Code), nil
		}
	}
	result := api.Transform(source, options)
	if len(result.Errors) > 0 {
		return "", &result.Errors[0]
	}
	return string(result.Code), nil
}

// unfinished reports whether the parser failed at the end of the text, so that another line may mend it.
func unfinished(fault *api.Message) bool {
	return strings.Contains(fault.Text, "end of file") || fault.Location != nil && fault.Location.LineText == ""
}

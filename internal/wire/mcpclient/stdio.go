package mcpclient

import (
	"bufio"
	"context"
	"errors"
	"io"
	"regexp"
	"strconv"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// Stdio is the transport to a program.
type Stdio struct {
	ended   context.Context
	outbox  chan jsonrpc.Message
	waiting sync.Map // jsonrpc.ID to chan *jsonrpc.Response
	// stray gets the lines that are not MCP, and toolsChanged is called when the server says so.
	stray        io.Writer
	toolsChanged func()
}

// ErrExited is the error of each call once the program's output has ended.
var ErrExited error = errs.Unavailable.Errorf("the MCP server has exited; a call that it had may or may not have taken effect")

// NewStdio returns a transport that writes to a program's input, and reads its output until that ends.
func NewStdio(input io.Writer, output io.Reader, stray io.Writer, toolsChanged func()) *Stdio {
	ended, end := context.WithCancelCause(context.Background())
	s := &Stdio{ended: ended, outbox: make(chan jsonrpc.Message), stray: stray, toolsChanged: toolsChanged}
	go func() {
		defer end(ErrExited)
		for lines := bufio.NewReaderSize(output, 64<<10); ; {
			line, cut, err := readLine(lines)
			s.receive(line, cut)
			if err != nil {
				return
			}
		}
	}()
	go func() {
		for {
			select {
			case message := <-s.outbox:
				text, _ := jsonrpc.EncodeMessage(message) // Its parts are JSON already.
				if _, err := input.Write(append(text, '\n')); err != nil {
					end(ErrExited)
				}
			case <-ended.Done():
				return
			}
		}
	}()
	return s
}

// edgeBytes is how much of each end of a line is kept, if the line is too long.
const edgeBytes = 256

// readLine returns the next line. If that is over the limit of a reply, it returns only the two ends, and cut is set.
func readLine(r *bufio.Reader) (line []byte, cut bool, err error) {
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		part, err = r.ReadSlice('\n')
		line = append(line, part...)
		if cut = cut || len(line) > limits.MountReplyBytes; cut {
			line = append(line[:edgeBytes], line[len(line)-edgeBytes:]...)
		}
	}
	return line, cut, err
}

// edgeID finds the id of a response, which stands before or after its result.
var edgeID = regexp.MustCompile(`^\s*\{[^{]*?"id"\s*:\s*(\d+)|"id"\s*:\s*(\d+)[^}]*\}\s*$`)

func (s *Stdio) receive(line []byte, cut bool) {
	if cut {
		if found := edgeID.FindSubmatch(line); found != nil {
			number, _ := strconv.ParseFloat(string(found[1])+string(found[2]), 64) // It has only digits.
			id, _ := jsonrpc.MakeID(number)                                        // A number is an id.
			s.deliver(&jsonrpc.Response{ID: id, Error: errTooLarge})
		}
		return
	}
	switch message, _ := jsonrpc.DecodeMessage(line); message := message.(type) {
	case *jsonrpc.Response:
		s.deliver(message)
	case *jsonrpc.Request:
		if message.IsCall() {
			go s.send(s.ended, answer(message)) //nolint:errcheck // If the server has gone, its calls say so.
		} else if message.Method == "notifications/tools/list_changed" {
			s.toolsChanged()
		}
	default:
		_, _ = s.stray.Write(line) // It is only a log.
	}
}

func (s *Stdio) deliver(response *jsonrpc.Response) {
	if waiter, ok := s.waiting.LoadAndDelete(response.ID); ok {
		waiter.(chan *jsonrpc.Response) <- response
	}
}

func (s *Stdio) send(ctx context.Context, message jsonrpc.Message) error {
	select {
	case s.outbox <- message:
		return nil
	case <-s.ended.Done():
		return context.Cause(s.ended)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Ended returns a context that ends when the program's output does, with the reason.
func (s *Stdio) Ended() context.Context { return s.ended }

// Exchange implements [Transport].
func (s *Stdio) Exchange(ctx context.Context, request Request) (value.Value, string, error) {
	if !request.IsCall() {
		return "", "", s.send(ctx, request.Request)
	}
	replies := make(chan *jsonrpc.Response, 1)
	s.waiting.Store(request.ID, replies)
	defer s.waiting.Delete(request.ID)
	if err := s.send(ctx, request.Request); err != nil {
		return "", "", err
	}
	select {
	case reply := <-replies:
		return value.Value(reply.Result), "", reply.Error
	case <-s.ended.Done():
		if len(replies) == 0 {
			return "", "", context.Cause(s.ended)
		}
		reply := <-replies // It answered, and then exited.
		return value.Value(reply.Result), "", reply.Error
	case <-ctx.Done():
		if request.Method != "server/discover" { // A server that has not begun may take no notification.
			go s.send(s.ended, request.cancellation().Request) //nolint:errcheck // No one waits for it.
		}
		return "", "", context.Cause(ctx)
	}
}

package runner

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/itx/itx/internal/sandbox/engine"
	"github.com/itx/itx/internal/sandbox/intl"
	"github.com/itx/itx/internal/sandbox/webcrypto"
)

// A namedError is thrown as the JavaScript error, or the DOMException, that has its name.
type namedError interface {
	error
	ErrorName() string
}

// work does one job for the standard library, and returns the name of its error, which is empty if there is none,
// and its result or that error's message. A recorded job is an input of the run, and is not done again in a replay.
// A job must not use the VM.
func (m *machine) work(recorded bool, job func() ([]byte, error)) (name, result string, err error) {
	// A loop of jobs takes few steps, so the engine would not poll for a long time.
	if err := m.poll(); err != nil {
		m.vm.Stop(err)
		return "", "", err
	}
	compute := func() (outcome string) {
		defer func() { // The process is shared, so a library's fault on one script's input must not end it.
			if fault := recover(); fault != nil {
				outcome = fmt.Sprintf("OperationError:the operation failed: %v", fault)
			}
		}()
		output, err := job()
		if named, ok := errors.AsType[namedError](err); ok {
			return named.ErrorName() + ":" + err.Error()
		} else if err != nil {
			return "TypeError:" + err.Error()
		}
		return ":" + string(output)
	}
	var outcome string
	if recorded {
		outcome, err = m.recorded(compute)
	} else {
		outcome = compute()
	}
	name, result, _ = strings.Cut(outcome, ":")
	return name, result, err
}

// workNatives returns the functions that give an Outcome, which js/globals.js documents.
func (m *machine) workNatives(config Config) map[string]engine.Native {
	binary := func(name, result string, err error) (any, error) {
		if name != "" {
			return []any{name, result}, err
		}
		return []any{name, []byte(result)}, err
	}
	formatters := new(intl.Cache)
	return map[string]engine.Native{
		"intl": func(args engine.Args) (any, error) {
			texts := make([]string, max(args.Len(), 2))
			for i := range texts {
				texts[i] = wellFormed(args.Text(i))
			}
			name, result, err := m.work(true, func() ([]byte, error) { return formatters.Call(texts[0], texts[1], texts[2:]) })
			return []any{name, result}, err
		},
		"subtle": func(args engine.Args) (any, error) {
			request := webcrypto.Request{Operation: args.Text(0), Parameters: args.Text(1)}
			request.Key, request.Data, request.Nonce, request.Extra = args.Bytes(2), args.Bytes(3), args.Bytes(4), args.Bytes(5)
			return binary(m.work(request.Varies(), request.Do))
		},
		"compress": func(args engine.Args) (any, error) {
			format, data := args.Text(0), args.Bytes(1)
			return binary(m.work(true, func() ([]byte, error) { return compress(format, data) }))
		},
		"decompress": func(args engine.Args) (any, error) {
			format, data := args.Text(0), args.Bytes(1)
			return binary(m.work(false, func() ([]byte, error) { return decompress(format, data, config.Memory/4) }))
		},
	}
}

func compress(format string, data []byte) ([]byte, error) {
	var out bytes.Buffer
	var w io.WriteCloser
	switch format {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "deflate":
		w = zlib.NewWriter(&out)
	default:
		w, _ = flate.NewWriter(&out, flate.DefaultCompression) // It fails only for an unknown level.
	}
	_, err := w.Write(data)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

func decompress(format string, data []byte, limit int) (out []byte, err error) {
	in := bytes.NewReader(data)
	var r io.Reader
	switch format {
	case "gzip":
		r, err = gzip.NewReader(in)
	case "deflate":
		r, err = zlib.NewReader(in)
	default:
		r = flate.NewReader(in)
	}
	if err == nil {
		out, err = io.ReadAll(io.LimitReader(r, int64(limit)+1))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("the data is not valid %s: %w", format, err)
	case len(out) > limit:
		return nil, fmt.Errorf("the data decompresses to more than the limit of %s", Bytes(limit))
	case in.Len() > 0:
		return nil, fmt.Errorf("more follows the end of the %s data", format)
	}
	return out, nil
}

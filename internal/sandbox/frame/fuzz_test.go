package frame_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox/frame"
)

// A replay is a socket whose peer has sent all that it will.
type replay struct{ io.Reader }

func (replay) Write(p []byte) (int, error) { return len(p), nil }
func (replay) Close() error                { return nil }

func FuzzBytesAreWholeFramesOrAnError(f *testing.F) {
	call := frame.Frame{Kind: frame.Call, Run: 1, ID: 300, Fields: []string{"ctx", "", `["a"]`, "1"}}.Append(nil)
	f.Add(frame.Frame{Kind: frame.Start, Run: 1, Ref: 1 << 63, Fields: []string{"() => 1", "ctx", "ses", ""}}.Append(call))
	f.Add(frame.Frame{Kind: frame.Log, Fields: []string{"log"}}.Append(nil))
	f.Add(call[:len(call)-1])
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, byte(frame.Return)})
	f.Add([]byte{14, 0, 0, 0, byte(frame.Return), 0, 0, 0, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		conn := frame.NewConn(replay{iotest.HalfReader(bytes.NewReader(data))}, 1<<10)
		defer conn.Close()
		for {
			got, err := conn.Read()
			if err != nil {
				require.True(t, errors.Is(err, frame.ErrMalformed) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF), "%v", err)
				return
			}
			size := 4 + int(binary.LittleEndian.Uint32(data))
			written := got.Append(nil)
			require.True(t, got.WellFormed())
			require.LessOrEqual(t, len(written), size, "a frame holds more than was sent")
			again, err := frame.Parse(string(written[4:]))
			require.NoError(t, err)
			require.Equal(t, got, again)
			data = data[size:]
		}
	})
}

func FuzzAFrameArrivesAsItWasSent(f *testing.F) {
	for kind := range 80 {
		for _, fields := range []string{"", "a", "a,", "\xff,,\x00", "a,b,c,d"} {
			if fields := split(fields); (frame.Frame{Kind: frame.Kind(kind), Fields: fields}).WellFormed() {
				f.Add(byte(kind), uint64(1), uint64(128), uint64(1<<64-1), strings.Join(fields, ","))
			}
		}
	}
	f.Add(byte(frame.Return), uint64(0), uint64(0), uint64(0), strings.Repeat("x", 64<<10))
	f.Fuzz(func(t *testing.T, kind byte, run, id, ref uint64, fields string) {
		sent := frame.Frame{Kind: frame.Kind(kind), Run: run, ID: id, Ref: ref, Fields: split(fields)}
		conn := frame.NewConn(replay{bytes.NewReader(sent.Append(sent.Append(nil)))}, sent.Size())
		defer conn.Close()
		first, err := conn.Read()
		if !sent.WellFormed() {
			require.ErrorIs(t, err, frame.ErrMalformed)
			return
		}
		require.NoError(t, err)
		second, err := conn.Read()
		require.NoError(t, err)
		require.Equal(t, []frame.Frame{sent, sent}, []frame.Frame{first, second})
	})
}

func split(fields string) []string {
	if fields == "" {
		return nil
	}
	return strings.Split(fields, ",")
}

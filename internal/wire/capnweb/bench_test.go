package capnweb

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/value"
)

// BenchmarkEcho receives a call with 700 kB of small members, and sends them back.
func BenchmarkEcho(b *testing.B) {
	const item = `{"id":1234567890,"price":12.34,"tags":[["a","é"]],"paid":true,"note":"line\n0123456789abcdef"},`
	push := []byte(`["stream",["pipeline",0,["echo"],[{"items":[[` + strings.Repeat(item, 700_000/len(item)) + `0]]}]]]`)
	s := NewSession(b.Context(), Config{Main: "ctx_main", Call: func(_ context.Context, _ Name, args []value.Value) (value.Value, error) {
		return args[0], nil
	}})
	b.SetBytes(int64(len(push)))
	for b.Loop() {
		require.NoError(b, s.Receive(push))
		_, err := s.Next(b.Context())
		require.NoError(b, err)
	}
}

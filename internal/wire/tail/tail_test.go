package tail_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/tail"
)

// A gateway does this when a client leaves between opening a tail and sending its request.
func TestATailWithNoRequestOpensNothing(t *testing.T) {
	stream, err := tail.Resuming(nil).NewStream(t.Context(), nil, streamsv1.StreamsService_Tail_FullMethodName)
	require.NoError(t, err)
	assert.True(t, errs.Is(stream.RecvMsg(new(streamsv1.TailResponse)), errs.BadRequest))
}

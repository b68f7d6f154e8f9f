package stored

import (
	"context"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/streamstest"
)

// A failingJournal takes so many commits, and refuses the rest.
type failingJournal struct {
	streamsv1.JournalServiceClient
	left int
}

func (j *failingJournal) Commit(ctx context.Context, commit *streamsv1.CommitRequest, options ...grpc.CallOption) (*streamsv1.CommitResponse, error) {
	if j.left--; j.left < 0 {
		return nil, errs.LimitExceeded.Errorf("no more")
	}
	return j.JournalServiceClient.Commit(ctx, commit, options...)
}

func TestAStagedChangeIsWholeOrAbsentWhereverItStops(t *testing.T) {
	const project, count = "prj_a", 3
	node := streamstest.Start(t)
	holder := node.Holder("registry")
	require.NoError(t, holder.Start(t.Context()))
	t.Cleanup(func() { assert.NoError(t, holder.Close(context.Background())) })
	tenure, err := holder.Tenure(project)
	require.NoError(t, err)
	page := func(letter string) string { return strings.Repeat(letter, sandbox.PageSize) }

	// The commits are: two that stage, the one that decides, one that copies, and one that deletes the log.
	for commits, want := range []string{"a", "a", "a", "b", "b", "b"} {
		code := &Code{Path: []string{strconv.Itoa(commits)}, Home: &itxv1.Scope{Project: project, Base: "/"}, Installer: auth.Installed(nil, project), Tenure: tenure}
		open := func(commits int) *storage {
			runtime := New(t.Context(), Config{Journal: processor.Journal{JournalServiceClient: &failingJournal{node.Journal, commits}}})
			s, err := runtime.openStorage(t.Context(), code)
			require.NoError(t, err)
			require.NoError(t, s.recover(t.Context()))
			return s
		}
		state := sandbox.State{Pages: count}
		require.NoError(t, open(1).Commit(map[int]string{0: page("a"), 1: page("a"), 2: page("a")}, state))
		s := open(commits)
		err := s.Stage(map[int]string{0: page("b"), 1: page("x")})
		if err == nil {
			err = s.Commit(map[int]string{1: page("b"), 2: page("b")}, state)
		}
		assert.Equal(t, commits == 5, err == nil, "after %d commits: %v", commits, err)

		s = open(math.MaxInt)
		read, err := s.Read(t.Context(), 0, count)
		require.NoError(t, err)
		assert.Equal(t, count*sandbox.PageSize, strings.Count(string(read), want), "after %d commits", commits)
		left, err := s.records.Get(t.Context(), s.redoKey("head"), s.partKey(0), s.partKey(1))
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}

package git

import (
	"bytes"
	"flag"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var commits = flag.Int("commits", 200, "how many commits the test of a repo's growth makes")

// commitFile commits one file on top of a commit, and returns the new commit and the room that it takes.
func (m memory) commitFile(t *testing.T, parent Hash, path, content string) (Hash, int64) {
	s := m.store()
	commit, err := CommitInfo{Message: "m"}.Commit(nil)
	require.NoError(t, err)
	if !parent.IsZero() {
		before, err := s.Commit(t.Context(), parent)
		require.NoError(t, err)
		commit.ParentHashes, commit.TreeHash = []Hash{parent}, before.TreeHash
	}
	blob, err := s.AddBlob([]byte(content))
	require.NoError(t, err)
	commit.TreeHash, err = s.Edit(t.Context(), commit.TreeHash, Files{path: {Hash: blob}})
	require.NoError(t, err)
	hash, err := s.Add(commit)
	require.NoError(t, err)
	batches, size, err := s.Batches(t.Context())
	require.NoError(t, err)
	m.commit(batches...)
	return hash, size
}

// repacked gives git all that a commit reaches, and returns the bytes that it keeps after a repack.
func (m memory) repacked(t *testing.T, tip Hash) (size int64) {
	var sent bytes.Buffer
	require.NoError(t, m.store().Pack(t.Context(), Hash{}, tip, &sent))
	script := exec.CommandContext(t.Context(), "sh", "-ec", `git init -q --bare . && git index-pack --strict --stdin >/dev/null
		git update-ref refs/heads/main "$0" && git repack -adfq && cat objects/pack/*.pack objects/pack/*.idx | wc -c`, tip.String())
	script.Dir, script.Stdin = t.TempDir(), &sent
	output, err := script.Output()
	require.NoError(t, err)
	_, err = fmt.Sscan(string(output), &size)
	require.NoError(t, err)
	return size
}

func TestARepoTakesAtMostThreeTimesWhatGitLeaves(t *testing.T) {
	m := newMemory()
	var tip Hash
	var total, size int64
	for i := range *commits {
		tip, size = m.commitFile(t, tip, fmt.Sprintf("file-%d.txt", i), fmt.Sprintf("%09d", i))
		total += size
	}
	git := m.repacked(t, tip)
	t.Logf("%d commits take %d bytes, and %d in git", *commits, total, git)
	assert.Less(t, total, 3*git)
}

func TestPushedVersionsOfAFileAreStoredAsDeltasAndOutliveTheirBases(t *testing.T) {
	m := newMemory()
	var text strings.Builder
	var entries, parents []entry
	for i := range 2000 {
		fmt.Fprintln(&text, BlobHash(fmt.Append(nil, i)))
		if i >= 1980 {
			blob := blobOf(text.String())
			tree := treeOf("100644 log", blob)
			parents = []entry{commitOf(tree, parents...)}
			entries = append(entries, blob, tree, parents[0])
		}
	}
	batches, err := m.receive(t.Context(), Main, parents[0].hash, packOf(entries...))
	require.NoError(t, err)
	m.commit(batches...)
	left := batches[0].Bytes
	assert.Less(t, left, int64(2*len(entries[0].packed)), "twenty versions take less than two")

	// A commit with no history needs the last version, and none of those that it is a delta from.
	blob, tree := entries[len(entries)-3], entries[len(entries)-2]
	orphan := commitOf(tree)
	batches, err = m.receive(t.Context(), Main, orphan.hash, packOf(orphan))
	require.NoError(t, err)
	m.commit(batches...)
	left += batches[0].Bytes
	assert.Positive(t, m.repacked(t, orphan.hash), "git is sent no delta whose base it lacks")

	require.NoError(t, m.store().Prune(t.Context(), Refs{Hashes: map[string]Hash{Main: orphan.hash}}, func(removal Removal) error {
		for _, key := range removal.Keys {
			delete(m.records, key)
		}
		m.commit(Batch{Records: removal.Records})
		left -= removal.Bytes
		content, err := m.store().Blob(t.Context(), blob.hash)
		assert.Equal(t, text.String(), string(content))
		return err
	}))
	assert.EqualValues(t, len(blob.packed)+len(tree.packed)+len(orphan.packed)+3*recordBytes, left)
	assert.False(t, slices.ContainsFunc(slices.Collect(maps.Keys(m.records)), func(key string) bool { return strings.HasPrefix(key, entries[0].hash.String()) }))
}

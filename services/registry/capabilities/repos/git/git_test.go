package git

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/bulk"
	"github.com/itx/itx/internal/wire/errs"
)

// memory is records in a map.
type memory struct {
	streamsv1.JournalServiceClient
	records map[string][]byte
}

func newMemory() memory { return memory{records: map[string][]byte{}} }

func (m memory) ReadRecords(_ context.Context, request *streamsv1.ReadRecordsRequest, _ ...grpc.CallOption) (*streamsv1.ReadRecordsResponse, error) {
	reply := new(streamsv1.ReadRecordsResponse)
	keys := request.GetKeys()
	if len(keys) == 0 {
		keys = slices.DeleteFunc(slices.Sorted(maps.Keys(m.records)), func(key string) bool { return key <= request.GetAfter() })
		keys = keys[:min(len(keys), int(request.GetLimit()))]
	}
	for _, key := range keys {
		if value, ok := m.records[key]; ok {
			reply.Records = append(reply.Records, &streamsv1.Record{Key: key, Value: value})
		}
	}
	return reply, nil
}

func (m memory) store() *Store { return NewStore(bulk.Reader{Journal: m}, "") }

func (m memory) commit(batches ...Batch) {
	for _, batch := range batches {
		for _, record := range batch.Records {
			m.records[record.GetKey()] = record.GetValue()
		}
	}
}

// receive pushes a pack to a ref, and returns the batches that would be stored.
func (m memory) receive(ctx context.Context, ref string, tip Hash, pack []byte) ([]Batch, error) {
	s := m.store()
	if err := s.Receive(ctx, &Push{Updates: []Update{{Ref: ref, After: tip}}, pack: pack}); err != nil {
		return nil, err
	}
	batches, _, err := s.Batches(ctx)
	return batches, err
}

func packOf(entries ...entry) []byte {
	data := binary.BigEndian.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(entries)))
	for _, e := range entries {
		data = append(data, e.packed...)
	}
	sum := sha1.Sum(data)
	return append(data, sum[:]...)
}

// claiming returns an entry with any header.
func claiming(kind plumbing.ObjectType, size uint64, base, data []byte) entry {
	packed := bytes.NewBuffer(append(binary.AppendUvarint([]byte{0x80 | byte(kind)<<4 | byte(size&0xf)}, size>>4), base...))
	w := zlib.NewWriter(packed)
	_, _ = w.Write(data)
	_ = w.Close()
	return entry{packed: packed.Bytes()}
}

func deltaOf(base Hash, from, to uint64, instructions []byte) entry {
	data := append(binary.AppendUvarint(binary.AppendUvarint(nil, from), to), instructions...)
	return claiming(plumbing.REFDeltaObject, uint64(len(data)), base[:], data)
}

func blobOf(text string) entry { return pack(plumbing.BlobObject, []byte(text)) }

// treeOf takes pairs of a mode with a name, and an entry.
func treeOf(children ...any) entry {
	var data []byte
	for pair := range slices.Chunk(children, 2) {
		hash := pair[1].(entry).hash
		data = append(append(data, pair[0].(string)+"\x00"...), hash[:]...)
	}
	return pack(plumbing.TreeObject, data)
}

func commitOf(tree entry, parents ...entry) entry {
	text := "tree " + tree.hash.String() + "\n"
	for _, parent := range parents {
		text += "parent " + parent.hash.String() + "\n"
	}
	return pack(plumbing.CommitObject, []byte(text+"author A <a@example.com> 1 +0000\ncommitter A <a@example.com> 1 +0000\n\nm\n"))
}

func TestAPackIsRefusedWithItsCause(t *testing.T) {
	blob := blobOf("text")
	tree := treeOf("100644 a", blob)
	commit := commitOf(tree)
	whole := packOf(commit, tree, blob)
	// Each byte 0x80 of a delta copies 64 KiB of its base.
	zeros := blobOf(strings.Repeat("\x00", 64<<10))
	bomb := deltaOf(zeros.hash, 64<<10, MaxFileBytes, bytes.Repeat([]byte{0x80}, MaxFileBytes>>16))
	naming := func(children ...any) (Hash, []byte) {
		tree := treeOf(children...)
		return commitOf(tree).hash, packOf(commitOf(tree), tree, blob)
	}
	refused := func(tip Hash, pack []byte) string {
		_, err := newMemory().receive(t.Context(), Main, tip, pack)
		require.True(t, isRefusal(err), "%v", err)
		return err.Error()
	}
	for want, pack := range map[string][]byte{
		"over 200000 objects":      []byte("PACK\x00\x00\x00\x02\xff\xff\xff\xff"),
		"has 1099511627776 bytes":  packOf(claiming(plumbing.BlobObject, 1<<40, nil, nil)),
		"has 1125899906842624 byt": packOf(zeros, deltaOf(zeros.hash, 64<<10, 1<<50, nil)),
		"size that it claims":      packOf(claiming(plumbing.BlobObject, 1, nil, make([]byte, 1<<20))),
		"expands to over 512 MiB":  packOf(append(slices.Repeat([]entry{bomb}, 1000), zeros)...),
		"invalid delta":            packOf(zeros, deltaOf(zeros.hash, 64<<10, 1, []byte{0x80})),
		"has no base":              packOf(bomb),
		"header cannot be read":    packOf(claiming(5, 0, nil, nil)),
		"end with its checksum":    slices.Concat(whole, whole[len(whole)-20:]),
		"was not sent":             packOf(commit, tree),
	} {
		assert.Contains(t, refused(commit.hash, pack), want)
	}
	for size := 1; size < len(whole); size++ {
		assert.Contains(t, refused(commit.hash, whole[:size]), "malformed")
	}
	for _, name := range []string{".git", ".GiT", "git~1", ".git ", ".g\u200cit", "..", "a/b", "a\xff"} {
		assert.Contains(t, refused(naming("100644 "+name, blob)), "not safe to check out", name)
	}
	assert.Contains(t, refused(naming("120000 a", blob, "100644 a", blob)), "repeated")
	assert.Contains(t, refused(naming("40000 a", blob)), "is a blob, where a tree is needed")
	assert.Contains(t, refused(blob.hash, whole), "is a blob, where a commit is needed")
	orphan := commitOf(tree, commit)
	assert.Contains(t, refused(orphan.hash, packOf(orphan, tree, blob)), commit.hash.String()+" is needed")
}

func TestOnlyWhatARefReachesIsStored(t *testing.T) {
	m, base, stray := newMemory(), blobOf("base"), blobOf("stray")
	first := treeOf("100644 a", base)
	batches, err := m.receive(t.Context(), Main, commitOf(first).hash, packOf(stray, commitOf(first), first, base))
	require.NoError(t, err)
	m.commit(batches...)
	assert.Len(t, m.records, 3)

	// A thin pack, with a delta that comes before its base.
	longer, longest := blobOf("base!"), blobOf("base!?")
	second := treeOf("100644 a", longest)
	tip := commitOf(second, commitOf(first))
	batches, err = m.receive(t.Context(), Main, tip.hash, packOf(tip, second,
		deltaOf(longer.hash, 5, 6, []byte{0x90, 5, 1, '?'}), deltaOf(base.hash, 4, 5, []byte{0x90, 4, 1, '!'})))
	require.NoError(t, err)
	m.commit(batches...)
	assert.Len(t, m.records, 6)
	content, err := m.store().ReadFile(t.Context(), second.hash, "a")
	require.NoError(t, err)
	assert.Equal(t, "base!?", string(content))
}

func TestAPushThatIsCutShortLeavesNoObjectWithoutItsFiles(t *testing.T) {
	var entries, parents []entry
	for i := range 4 {
		data := make([]byte, batchBytes*2/3)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(data)
		blob := pack(plumbing.BlobObject, data)
		tree := treeOf("100644 a", blob)
		parents = []entry{commitOf(tree, parents...)}
		entries = append([]entry{parents[0], tree, blob}, entries...)
	}
	m := newMemory()
	batches, err := m.receive(t.Context(), Main, parents[0].hash, packOf(entries...))
	require.NoError(t, err)
	require.Greater(t, len(batches), 2)
	for _, batch := range batches {
		m.commit(batch)
		m.assertWhole(t, entries)
	}
}

// assertWhole asserts that each of some objects is absent, or is stored with all that it refers to.
func (m memory) assertWhole(t *testing.T, entries []entry) {
	for _, e := range entries {
		links, err := e.links()
		require.NoError(t, err)
		for _, to := range links {
			assert.True(t, m.records[e.hash.String()] == nil || m.records[to.hash.String()] != nil, "%s %s lacks %s", e.kind, e.hash, to.hash)
		}
	}
}

func TestPruningLeavesWhatARefReachesAndNoObjectWithoutItsFiles(t *testing.T) {
	m, shared, large := newMemory(), blobOf("shared"), make([]byte, 600<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	push := func(entries ...entry) (added int64) {
		batches, err := m.receive(t.Context(), Main, entries[len(entries)-1].hash, packOf(entries...))
		require.NoError(t, err)
		m.commit(batches...)
		return batches[0].Bytes
	}
	root := treeOf("100644 a", shared)
	kept := commitOf(root)
	push(shared, root, kept)
	before := maps.Clone(m.records)

	entries := []entry{pack(plumbing.BlobObject, large), kept}
	for i := range removedAtOnce/3 + 10 {
		blob := blobOf(fmt.Sprint(i))
		tree := treeOf("100644 a", blob, "100644 b", entries[0], "100644 c", entries[0], "40000 d", root)
		entries = append(entries, blob, tree, commitOf(tree, entries[len(entries)-1]))
	}
	left, removals := push(entries...), 0
	require.NoError(t, m.store().Prune(t.Context(), Refs{Hashes: map[string]Hash{Main: kept.hash}}, func(removal Removal) error {
		for _, key := range removal.Keys {
			delete(m.records, key)
		}
		left, removals = left-removal.Bytes, removals+1
		m.assertWhole(t, entries)
		return nil
	}))
	assert.Equal(t, 2, removals)
	assert.Zero(t, left)
	assert.ElementsMatch(t, slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(m.records)))
}

func TestATreeThatRepeatsItselfIsSentButNotListed(t *testing.T) {
	entries := []entry{blobOf("")}
	for _, mode := range slices.Concat([]string{"100644"}, slices.Repeat([]string{"40000"}, 40)) {
		last := entries[len(entries)-1]
		entries = append(entries, treeOf(mode+" a", last, mode+" b", last))
	}
	m, root := newMemory(), entries[len(entries)-1]
	batches, err := m.receive(t.Context(), Main, commitOf(root).hash, packOf(append(entries, commitOf(root))...))
	require.NoError(t, err)
	m.commit(batches...)

	var sent bytes.Buffer
	require.NoError(t, m.store().Pack(t.Context(), Hash{}, commitOf(root).hash, &sent))
	assert.EqualValues(t, len(entries)+1, binary.BigEndian.Uint32(sent.Bytes()[8:]))
	_, err = m.store().Files(t.Context(), root.hash)
	assert.True(t, errs.Is(err, errs.LimitExceeded), "%v", err)
}

func TestAMalformedFetchIsToldWhy(t *testing.T) {
	line := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	for request, want := range map[string]string{
		"zz":                        "not in git's protocol",
		"00ffwant":                  "cut short",
		line("want 12"):             "not a SHA-1 hash",
		line("deepen -1"):           "not a count",
		line("command=object-info"): "no command",
		line("want "+strings.Repeat("1", 40)) + flush + line("done"): "there is no object",
	} {
		var reply strings.Builder
		require.NoError(t, newMemory().store().Upload(t.Context(), Refs{}, []byte(request), &reply))
		assert.Regexp(t, "^....ERR .*"+want, reply.String())
	}
}

func TestAChainOfTagsIsFollowedUpToItsLimit(t *testing.T) {
	s, commit := newMemory().store(), commitOf(treeOf())
	tip := commit
	tag := func() Hash {
		tip = pack(plumbing.TagObject, fmt.Appendf(nil, "object %s\ntype %s\ntag v\n\nm\n", s.add(tip), tip.kind))
		return s.add(tip)
	}
	for range maxTagChain {
		found, err := s.Commit(t.Context(), tag())
		require.NoError(t, err)
		assert.Equal(t, commit.hash, found.Hash)
	}
	_, err := s.Commit(t.Context(), tag())
	assert.EqualError(t, err, "the tag "+tip.hash.String()+" is a chain of more than 16 tags")
}

func TestADeltaMayHaveItsBaseInTheStore(t *testing.T) {
	m, base := newMemory(), blobOf("ab")
	batches, err := m.receive(t.Context(), "refs/tags/base", base.hash, packOf(base))
	require.NoError(t, err)
	m.commit(batches...)
	// Each delta copies its base and adds one letter. The base of the first is built by the second.
	middle, last := blobOf("abc"), blobOf("abcd")
	thin := packOf(deltaOf(middle.hash, 3, 4, []byte{0x90, 3, 1, 'd'}), deltaOf(base.hash, 2, 3, []byte{0x90, 2, 1, 'c'}))
	batches, err = m.receive(t.Context(), "refs/tags/last", last.hash, thin)
	require.NoError(t, err)
	m.commit(batches...)
	content, err := m.store().Blob(t.Context(), last.hash)
	require.NoError(t, err)
	assert.Equal(t, "abcd", string(content))
}

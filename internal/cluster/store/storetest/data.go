package storetest

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/itx/itx/internal/cluster/store"
)

func testGet(t suite) {
	t.commit()
	assert.Empty(t, t.get())
	t.commit(put("b", "2"), put("a", "1"), put("ab", "3"))
	values := t.get("b", "missing", "a", "b", "aa")
	assert.Equal(t, [][]byte{[]byte("2"), nil, []byte("1"), []byte("2"), nil}, values)

	t.commit(put("a", "new"), del("b"), del("missing"))
	assert.Equal(t, [][]byte{[]byte("new"), nil, []byte("3")}, t.get("a", "b", "ab"))
	assert.Equal(t, []byte("1"), values[2], "a value belongs to the caller")
}

func testNewKeys(t suite) {
	insert := func(key, beside string) error {
		var batch store.Batch
		batch.Insert([]byte(beside), []byte("known"), store.Known)
		batch.Insert([]byte(key), []byte(beside), store.Required)
		batch.Put([]byte("last"), []byte(beside))
		return t.store.Commit(t.Context(), &batch)
	}
	require.NoError(t, insert("key", "1"))
	require.ErrorIs(t, insert("key", "2"), store.ErrExists)
	assert.Equal(t, []string{"1=known", "key=1", "last=1"}, t.scan(everything()))
	t.commit(del("key"))
	require.NoError(t, insert("key", "3"))
}

func testEmptyValues(t suite) {
	var batch store.Batch
	batch.Put([]byte("empty"), []byte{})
	batch.Put([]byte("nil"), nil)
	require.NoError(t, t.store.Commit(t.Context(), &batch))
	for _, value := range t.get("empty", "nil") {
		assert.NotNil(t, value)
		assert.Empty(t, value)
	}
	assert.Equal(t, []string{"empty=", "nil="}, t.scan(everything()))
}

func testBinaryKeys(t suite) {
	long := make([]byte, 2000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(long)
	keys := []string{"\x00", "\x00\x00", "\x01", "'", "A", `\x00`, "a", "a\x00", "a\x00b", "a\xff", "b", "l" + string(long), "\x7f", "\x80", "é", "\xff", "\xff\xff"}
	var want []string
	for i, key := range slices.Backward(keys) {
		t.commit(put(key, "\x00\xff"+key))
		want = slices.Insert(want, 0, keys[i]+"=\x00\xff"+key)
	}
	assert.Equal(t, want, t.scan(everything()))
	for i, value := range t.get(keys...) {
		assert.Equal(t, "\x00\xff"+keys[i], string(value))
	}
	assert.Equal(t, want[6:10], t.scan(store.Prefix([]byte("a"))))
	assert.Equal(t, want[9:10], t.scan(store.Prefix([]byte("a\xff"))))
}

func testRanges(t suite) {
	t.commit(put("a", "1"), put("b", "2"), put("c", "3"), put("d", "4"))
	for _, test := range []struct {
		start, end string
		reverse    bool
		limit      int
		want       []string
	}{
		{"b", "d", false, 0, []string{"b=2", "c=3"}},
		{"b", "d", true, 0, []string{"c=3", "b=2"}},
		{"aa", "cc", false, 0, []string{"b=2", "c=3"}},
		{"", "z", false, 1, []string{"a=1"}},
		{"", "z", true, 1, []string{"d=4"}},
		{"", "z", false, 3, []string{"a=1", "b=2", "c=3"}},
		{"", "z", true, 2, []string{"d=4", "c=3"}},
		{"c", "z", false, 9, []string{"c=3", "d=4"}},
		{"x", "z", false, 0, nil},
		{"x", "z", true, 1, nil},
		{"b", "b", false, 0, nil},
		{"d", "a", false, 0, nil},
		{"d", "a", true, 0, nil},
	} {
		r := span(test.start, test.end)
		r.Reverse, r.Limit = test.reverse, test.limit
		assert.Equal(t, test.want, t.scan(r), "%+v", test)
	}
}

func testLongScans(t suite) {
	const total = 12_000
	var writes []store.Write
	var want []string
	for i := range total {
		key := fmt.Sprintf("k%05d", i)
		writes, want = append(writes, put(key, strconv.Itoa(i))), append(want, key+"="+strconv.Itoa(i))
	}
	t.commit(writes...)
	for prefix, bytes := range map[string]int{"k": len(strings.Join(want, "")) - total, "k0000": 70, "k11999": 11, "j": 0} {
		size, err := t.store.Size(t.Context(), []byte(prefix))
		require.NoError(t, err)
		assert.EqualValues(t, bytes, size, "the size of %s", prefix)
	}
	for _, reverse := range []bool{false, true} {
		for _, n := range []int{1, 2, 127, 128, 129, 640, 10_000, total} {
			r := everything()
			r.Reverse = reverse
			visits := 0
			require.NoError(t, t.store.Scan(t.Context(), r, func(_, _ []byte) bool { visits++; return visits < n }))
			assert.Equal(t, n, visits, "a visitor that stops")

			r.Limit = n
			assert.True(t, slices.Equal(want[:n], t.scan(r)), "limit %d, reverse %v", n, reverse)
		}
		slices.Reverse(want)
	}
}

func testLargeValues(t suite) {
	random := rand.NewChaCha8([32]byte{})
	var writes []store.Write
	for i, size := range []int{1 << 20, 0, 3, 1 << 20, 1 << 20, 512 << 10, 5 << 20, 10, 300 << 10, 300 << 10, 1} {
		value := make([]byte, size)
		_, _ = random.Read(value[:size/2])
		writes = append(writes, store.Write{Key: []byte{byte(i)}, Value: value})
	}
	t.commit(writes...)
	for _, reverse := range []bool{false, true} {
		r, n := everything(), 0
		r.Reverse = reverse
		require.NoError(t, t.store.Scan(t.Context(), r, func(key, value []byte) bool {
			assert.Equal(t, writes[n].Key, key)
			assert.True(t, bytes.Equal(writes[n].Value, value), "the value of %x", key)
			n++
			return n < len(writes)
		}))
		assert.Equal(t, len(writes), n)
		assert.True(t, bytes.Equal(writes[0].Value, t.get(string(writes[0].Key))[0]))
		slices.Reverse(writes)
	}
}

func testOrderOfWrites(t suite) {
	for _, test := range []struct {
		name   string
		writes []store.Write
		want   []string
	}{
		{"put twice", []store.Write{put("b", "1"), put("b", "2")}, []string{"a=old", "b=2", "c=old"}},
		{"put, delete", []store.Write{put("a", "1"), del("a")}, []string{"c=old"}},
		{"delete, put", []store.Write{del("a"), put("a", "1")}, []string{"a=1", "c=old"}},
		{"a range excludes its end", []store.Write{put("c", "1"), put("a", "1"), delRange("a", "c")}, []string{"c=1"}},
		{"a range between puts", []store.Write{put("b", "1"), put("d", "1"), delRange("a", "z"), put("b", "2"), put("c", "2")}, []string{"b=2", "c=2"}},
		{"two ranges", []store.Write{delRange("a", "d"), put("a", "1"), put("b", "1"), delRange("b", "d"), put("c", "1")}, []string{"a=1", "c=1"}},
		{"empty ranges", []store.Write{put("b", "1"), delRange("b", "b"), delRange("z", "a")}, []string{"a=old", "b=1", "c=old"}},
	} {
		t.commit(delRange("", "z"), put("a", "old"), put("c", "old"))
		t.commit(test.writes...)
		assert.Equal(t, test.want, t.scan(everything()), test.name)
	}
}

func testRandomBatches(t suite) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // The sequence must repeat.
	key := func() string { return strconv.Itoa(random.IntN(30)) }
	model := map[string]string{}
	for round := range 150 {
		var writes []store.Write
		for i := range random.IntN(25) {
			switch k, kind := key(), random.IntN(10); {
			case kind == 0:
				end := key()
				writes = append(writes, delRange(k, end))
				maps.DeleteFunc(model, func(key, _ string) bool { return k <= key && key < end })
			case kind < 3:
				writes = append(writes, del(k))
				delete(model, k)
			default:
				model[k] = fmt.Sprintf("%d.%d", round, i)
				writes = append(writes, put(k, model[k]))
			}
		}
		t.commit(writes...)
		var want []string
		for _, k := range slices.Sorted(maps.Keys(model)) {
			want = append(want, k+"="+model[k])
		}
		require.Equal(t, want, t.scan(everything()), "after %q", writes)
	}
}

// fill sets n keys to one value.
func fill(n int, value string) (writes []store.Write) {
	for i := range n {
		writes = append(writes, put(fmt.Sprintf("k%04d", i), value))
	}
	return writes
}

func testScanIsOfOneMoment(t suite) {
	t.commit(fill(3000, "old")...)
	seen := map[string]int{}
	require.NoError(t, t.store.Scan(t.Context(), everything(), func(_, value []byte) bool {
		if len(seen) == 0 {
			var other errgroup.Group
			other.Go(func() error { return t.try(nil, append(fill(4000, "new"), del("k2000"))...) })
			assert.NoError(t, other.Wait())
		}
		seen[string(value)]++
		return true
	}))
	assert.Equal(t, map[string]int{"old": 3000}, seen)
}

func testAtomicity(t suite) {
	const keys = 200
	t.commit(fill(keys, "first")...)
	var writers errgroup.Group
	for writer := range 2 {
		writers.Go(func() error {
			for round := range 25 {
				writes := fill(keys, fmt.Sprintf("%d.%d", writer, round))
				if writer == 1 {
					slices.Reverse(writes)
					writes = slices.Insert(writes, 0, delRange("k0100", "z"))
				}
				if err := t.try(nil, writes...); err != nil {
					return err
				}
			}
			return nil
		})
	}
	done := make(chan error, 1)
	go func() { done <- writers.Wait() }()
	for finished := false; !finished && !t.Failed(); {
		finished = len(done) > 0
		seen := map[string]int{}
		assert.NoError(t, t.store.Scan(t.Context(), everything(), func(_, value []byte) bool {
			seen[string(value)]++
			return true
		}))
		assert.Equal(t, []int{keys}, slices.Collect(maps.Values(seen)), "a scan saw part of a batch: %v", seen)
	}
	require.NoError(t, <-done)
}

package journal

import (
	"sync"

	"github.com/itx/itx/internal/cluster/shard"
)

const (
	maxGroupBytes = 16 << 20
	// shareBytes is how much of a group one project may fill, which bounds how long it delays the commits of others.
	shareBytes = 2 << 20
	// commitBytes is what a commit counts for beside its data.
	commitBytes = 1 << 10
	// minSideGroup is how many commits are worth the fixed cost of a group while another is under way.
	minSideGroup = 16
)

// A queue has the commits that wait for a lane. All that gather while a group is being synced are the next group,
// so concurrent commits share a sync and a lone one never waits. A stream is in one group at a time, and its
// commits take effect in the order in which they were added. One project's backlog does not hold up another.
type queue struct {
	mu      sync.Mutex
	changed sync.Cond
	waiting []*Commit
	ready   int // those that wait, and whose streams are in no group
	groups  int // under way
	serial  uint64
	closed  bool
}

func newQueue() *queue {
	q := new(queue)
	q.changed.L = &q.mu
	return q
}

func (q *queue) add(commits ...*Commit) {
	q.mu.Lock()
	if q.closed {
		q.mu.Unlock()
		for _, c := range commits {
			c.Done(nil, shard.ErrMoved)
		}
		return
	}
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, commits...)
	q.ready += countReady(commits)
	q.wakeLane()
}

func countReady(commits []*Commit) (ready int) {
	for _, c := range commits {
		if c.Stream.group == 0 {
			ready++
		}
	}
	return ready
}

func (q *queue) wakeLane() {
	if q.hasGroup() {
		q.changed.Signal()
	}
}

func (q *queue) hasGroup() bool { return q.ready > 0 && (q.groups == 0 || q.ready >= minSideGroup) }

// take waits for a group, and returns it with its streams, which are in no other until finish. It returns nil once
// the queue is closed and empty.
func (q *queue) take() (group []*Commit, streams []*Stream) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for ; !q.hasGroup(); q.changed.Wait() {
		if q.closed && len(q.waiting) == 0 {
			q.changed.Broadcast()
			return nil, nil
		}
	}
	q.serial++
	q.groups++
	group, streams = make([]*Commit, 0, q.ready), make([]*Stream, 0, q.ready)
	rest, bytes, shares := q.waiting[:0], 0, map[string]int{}
	for _, c := range q.waiting {
		st := c.Stream
		if bytes >= maxGroupBytes || st.group != 0 && st.group != q.serial || shares[st.Namespace] >= shareBytes {
			rest = append(rest, c)
			continue
		}
		if st.group == 0 {
			st.group, streams = q.serial, append(streams, st)
		}
		size := SizeOf(c.Events) + sizeOfWrites(c.Writes) + commitBytes
		group, bytes = append(group, c), bytes+size
		shares[st.Namespace] += size
		if c.deletes {
			shares[st.Namespace] = shareBytes // What follows is planned against the store as it is afterwards.
		}
	}
	clear(q.waiting[len(rest):])
	q.waiting, q.ready = rest, countReady(rest)
	q.wakeLane()
	return group, streams
}

// finish ends a group. Its lane then takes the next.
func (q *queue) finish(streams []*Stream) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, st := range streams {
		st.group = 0
	}
	q.groups--
	q.ready = countReady(q.waiting)
}

// close refuses further commits.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Broadcast()
}

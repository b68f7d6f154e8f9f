// Package git keeps git objects as records, and speaks git's smart HTTP protocol as a server and as a client.
//
// go-git reads and writes the formats. Its own storage and transports are not used: they read one object at a
// time, put no bound on what a pack expands to, and do not serve shallow or incremental fetches over HTTP.
package git

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/klauspost/compress/zlib"

	"github.com/itx/itx/internal/wire/errs"
)

// The limits of what is stored.
const (
	// MaxFileBytes bounds a blob, and maxOtherBytes a tree, a commit or a tag.
	MaxFileBytes  = 16 << 20
	maxOtherBytes = 4 << 20
	// MaxFiles bounds the files and folders of a tree that is listed.
	MaxFiles     = 50_000
	maxPathBytes = 1024
)

// A Hash names an object. The zero Hash is none, and as a tree it is the empty one.
type Hash = plumbing.Hash

// HashOf reads a hash that is known to be well formed, or "".
func HashOf(text string) Hash { return plumbing.NewHash(text) }

// Text returns a hash in hex, or "" for none.
func Text(hash Hash) string {
	if hash.IsZero() {
		return ""
	}
	return hash.String()
}

// An entry is an object as a pack has it: its type and size, and then its deflated data.
// That is also how it is stored, so that a clone compresses nothing.
type entry struct {
	hash   Hash
	kind   plumbing.ObjectType
	packed []byte
	delta
	// built is the data of an object that is stored as a delta.
	built []byte
}

var (
	deflaters = sync.Pool{New: func() any { return zlib.NewWriter(nil) }}
	inflaters sync.Pool
)

func pack(kind plumbing.ObjectType, data []byte) entry {
	return entry{hash: plumbing.ComputeHash(kind, data), kind: kind, packed: deflate(kind, nil, data)}
}

// deflate returns the bytes of an entry. Only a delta has a base.
func deflate(kind plumbing.ObjectType, base, data []byte) []byte {
	head := []byte{byte(kind)<<4 | byte(len(data)&0xf)} //nolint:gosec // A type has three bits.
	if rest := uint64(len(data)) >> 4; rest > 0 {
		head = binary.AppendUvarint([]byte{head[0] | 0x80}, rest)
	}
	packed := bytes.NewBuffer(append(head, base...))
	w := deflaters.Get().(*zlib.Writer)
	w.Reset(packed)
	_, _ = w.Write(data) // A buffer takes everything.
	_ = w.Close()
	w.Reset(nil)
	deflaters.Put(w)
	return packed.Bytes()
}

// data inflates an entry that [pack] made, or whose size a scan of its pack has checked.
func (e entry) data() ([]byte, error) {
	if e.isDelta() {
		return e.built, nil
	}
	size, rest := uint64(e.packed[0]&0xf), e.packed[1:]
	if e.packed[0]&0x80 != 0 {
		high, n := binary.Uvarint(rest)
		size, rest = size|high<<4, rest[max(n, 0):]
	}
	switch e.kind {
	case plumbing.REFDeltaObject:
		rest = rest[len(e.hash):]
	case plumbing.OFSDeltaObject:
		_, n := binary.Uvarint(rest) // The base's offset ends as a varint does.
		rest = rest[max(n, 0):]
	}
	var err error
	r, reused := inflaters.Get().(io.ReadCloser)
	if reused {
		err = r.(zlib.Resetter).Reset(bytes.NewReader(rest), nil)
	} else {
		r, err = zlib.NewReader(bytes.NewReader(rest))
	}
	if err != nil {
		return nil, err
	}
	defer inflaters.Put(r)
	data := make([]byte, size)
	_, err = io.ReadFull(r, data)
	return data, err
}

func checkSize(kind plumbing.ObjectType, size int64) error {
	switch isFile := kind == plumbing.BlobObject || kind.IsDelta(); {
	case isFile && size > MaxFileBytes:
		return errs.LimitExceeded.Errorf("a file has %d bytes, and the limit is %d MiB", size, MaxFileBytes>>20)
	case !isFile && size > maxOtherBytes:
		return errs.LimitExceeded.Errorf("a %s has %d bytes, and the limit is %d MiB", kind, size, maxOtherBytes>>20)
	}
	return nil
}

// hashed spares go-git the work of hashing what it decodes.
type hashed struct {
	plumbing.MemoryObject
	hash Hash
}

func (h *hashed) Hash() Hash { return h.hash }

// decode reads an entry into one of go-git's trees, commits or tags.
func (e entry) decode(into object.Object) error {
	data, err := e.data()
	if err != nil {
		return err
	}
	encoded := &hashed{hash: e.hash}
	encoded.SetType(e.kind)
	_, _ = encoded.Write(data) // Memory takes everything.
	if err := into.Decode(encoded); err != nil {
		return errs.BadRequest.Errorf("the object %s is not a well-formed %s: %.200v", e.hash, into.Type(), err)
	}
	return nil
}

// A link is a reference from one object to another.
type link struct {
	hash Hash
	kind plumbing.ObjectType
}

// links returns what an object refers to, or an error if git could not safely check it out.
func (e entry) links() (links []link, err error) {
	switch e.kind {
	case plumbing.CommitObject:
		var commit object.Commit
		err = e.decode(&commit)
		for _, parent := range commit.ParentHashes {
			links = append(links, link{parent, plumbing.CommitObject})
		}
		return append(links, link{commit.TreeHash, plumbing.TreeObject}), err
	case plumbing.TagObject:
		var tag object.Tag
		err = e.decode(&tag)
		return []link{{tag.Target, tag.TargetType}}, err
	case plumbing.TreeObject:
		var tree object.Tree
		if err := e.decode(&tree); err != nil {
			return nil, err
		}
		names := make(map[string]bool, len(tree.Entries))
		for _, child := range tree.Entries {
			if names[child.Name] || !isName(child.Name) {
				return nil, errs.BadRequest.Errorf("the tree %s has the name %.200q, which is repeated or is not safe to check out", e.hash, child.Name)
			}
			names[child.Name] = true
			if child.Mode == filemode.Dir {
				links = append(links, link{child.Hash, plumbing.TreeObject})
			} else if child.Mode != filemode.Submodule {
				links = append(links, link{child.Hash, plumbing.BlobObject})
			}
		}
	}
	return links, nil
}

// isName reports whether a tree may have a name. go-git knows the spellings of ".git" on each file system,
// and refuses them before it looks for the entry.
func isName(name string) bool {
	if strings.Contains(name, "/") || !utf8.ValidString(name) {
		return false
	}
	_, err := new(object.Tree).FindEntry(name)
	return errors.Is(err, object.ErrEntryNotFound)
}

// CleanPath returns the path of a file with no first slash, or an error that says what is wrong with it.
func CleanPath(path string) (string, error) {
	clean := strings.TrimPrefix(strings.TrimPrefix(path, "./"), "/")
	if len(clean) > maxPathBytes {
		return "", errs.LimitExceeded.Errorf("the path %.40q… has %d bytes; the limit is %d", path, len(clean), maxPathBytes)
	}
	for name := range strings.SplitSeq(clean, "/") {
		if !isName(name) {
			return "", errs.BadRequest.Errorf(`the path %q cannot name a file; write it as "src/a.ts", with no control character and no segment that is empty, ".", ".." or ".git"`, path)
		}
	}
	return clean, nil
}

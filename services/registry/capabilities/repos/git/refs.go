package git

import (
	"context"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/itx/itx/internal/wire/errs"
)

const (
	// Heads starts the name of a branch's ref.
	Heads = "refs/heads/"
	// Main is the default branch of a repo that has no commits.
	Main = Heads + "main"

	maxRefBytes = 255
)

// CheckRef returns an error unless name is a valid full name of a ref.
func CheckRef(name string) error {
	if !strings.HasPrefix(name, "refs/") || strings.Count(name, "/") < 2 || len(name) > maxRefBytes || !utf8.ValidString(name) ||
		plumbing.ReferenceName(name).Validate() != nil {
		return errs.BadRequest.Errorf("%.100q cannot name a branch or a tag; see git check-ref-format, and keep to %d bytes", name, maxRefBytes)
	}
	return nil
}

// Refs are the branches and tags of a repo.
type Refs struct {
	// Head is the full name of the default branch, which need not exist.
	Head   string
	Hashes map[string]Hash
}

// A listed ref is a name with its object, and for an annotated tag also the object that it points to.
type listed struct {
	name         string
	hash, peeled Hash
}

// list returns HEAD, unless its branch does not exist, and then the refs in order.
func (s *Store) list(ctx context.Context, refs Refs) (list []listed, err error) {
	if hash, ok := refs.Hashes[refs.Head]; ok {
		list = append(list, listed{name: "HEAD", hash: hash})
	}
	var others []Hash
	for _, name := range slices.Sorted(maps.Keys(refs.Hashes)) {
		list = append(list, listed{name: name, hash: refs.Hashes[name]})
		if !strings.HasPrefix(name, Heads) {
			others = append(others, refs.Hashes[name])
		}
	}
	peeled := map[Hash]Hash{}
	err = s.stored(ctx, others, func(e entry, _ int64) error {
		if e.kind != plumbing.TagObject {
			return nil
		}
		target, err := s.peel(ctx, e.hash)
		peeled[e.hash] = target.hash
		return err
	})
	for i := range list {
		list[i].peeled = peeled[list[i].hash]
	}
	return list, err
}

// Advertise returns the reply to a client's first request. Only fetching has a version 2.
func (s *Store) Advertise(ctx context.Context, refs Refs, service string, version2 bool) ([]byte, error) {
	var m message
	if service == UploadPack && version2 {
		for _, line := range []string{"version 2", agent, "ls-refs=unborn", "fetch=shallow", "object-format=sha1"} {
			m.line("%s", line)
		}
		return append(m.Bytes(), flush...), nil
	}
	list, err := s.list(ctx, refs)
	if err != nil {
		return nil, err
	}
	capabilities := "multi_ack_detailed side-band-64k shallow deepen-relative allow-reachable-sha1-in-want symref=HEAD:" + refs.Head
	if service == ReceivePack {
		capabilities = "report-status delete-refs atomic ofs-delta"
		list = slices.DeleteFunc(list, func(ref listed) bool { return ref.name == "HEAD" })
	}
	if len(list) == 0 {
		list = []listed{{name: "capabilities^{}"}}
	}
	m.line("# service=%s", service)
	m.mark(flush)
	for i, ref := range list {
		if i == 0 {
			m.line("%s %s\x00%s object-format=sha1 %s", ref.hash, ref.name, capabilities, agent)
		} else {
			m.line("%s %s", ref.hash, ref.name)
		}
		if service == UploadPack && !ref.peeled.IsZero() {
			m.line("%s %s^{}", ref.peeled, ref.name)
		}
	}
	return append(m.Bytes(), flush...), nil
}

// listRefs answers the command ls-refs. It sends every ref, as a server may whatever the prefixes.
func (s *Store) listRefs(ctx context.Context, refs Refs, arguments []string, m *message) error {
	list, err := s.list(ctx, refs)
	if err != nil {
		return err
	}
	symrefs, peel := slices.Contains(arguments, "symrefs"), slices.Contains(arguments, "peel")
	if _, born := refs.Hashes[refs.Head]; !born && symrefs && slices.Contains(arguments, "unborn") {
		m.line("unborn HEAD symref-target:%s", refs.Head)
	}
	for _, ref := range list {
		switch {
		case symrefs && ref.name == "HEAD":
			m.line("%s HEAD symref-target:%s", ref.hash, refs.Head)
		case peel && !ref.peeled.IsZero():
			m.line("%s %s peeled:%s", ref.hash, ref.name, ref.peeled)
		default:
			m.line("%s %s", ref.hash, ref.name)
		}
	}
	m.mark(flush)
	return nil
}

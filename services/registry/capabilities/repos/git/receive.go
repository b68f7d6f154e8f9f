package git

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/itx/itx/internal/wire/errs"
)

// MaxRefs bounds the refs of a repo, and so those of a push.
const MaxRefs = 2000

// An Update moves a ref. Before is zero for one that is new, and After for one that is deleted.
type Update struct {
	Ref           string
	Before, After Hash
}

// A Push is a request to git-receive-pack. One with no updates only tries the client's credentials.
type Push struct {
	Updates []Update
	pack    []byte
	size    int
}

// ParsePush reads a request. One that is over [MaxPackBytes] may be cut short after one byte more: Receive refuses it.
func ParsePush(request []byte) (*Push, error) {
	lines, pack, err := section(request)
	if err != nil {
		return nil, err
	}
	p := &Push{pack: pack, size: len(request)}
	for _, line := range lines {
		command, _, _ := strings.Cut(line, "\x00")
		words := strings.SplitN(command, " ", 3)
		if words[0] == "shallow" {
			continue // Receive checks that no object is missing, whether the client is shallow or not.
		}
		if len(words) != 3 || !plumbing.IsHash(words[0]) || !plumbing.IsHash(words[1]) || len(command) > maxPathBytes {
			return nil, errs.BadRequest.Errorf("%.200q is not a command of a push with SHA-1 hashes", command)
		}
		p.Updates = append(p.Updates, Update{words[2], HashOf(words[0]), HashOf(words[1])})
	}
	return p, nil
}

// Receive adds the objects that a push needs, or fails if any is missing or unsafe.
func (s *Store) Receive(ctx context.Context, p *Push) error {
	if p.size > MaxPackBytes {
		return errPackTooLarge
	}
	var roots []link
	for _, update := range p.Updates {
		if root := (link{update.After, plumbing.AnyObject}); !root.hash.IsZero() {
			if strings.HasPrefix(update.Ref, Heads) {
				root.kind = plumbing.CommitObject
			}
			roots = append(roots, root)
		}
	}
	err := s.ingest(ctx, p.pack, roots, false)
	for i := 0; err == nil && i < len(roots); i++ {
		if roots[i].kind == plumbing.AnyObject {
			_, err = s.peel(ctx, roots[i].hash) // A tag that cannot be peeled would make every listing of the refs fail.
		}
	}
	return err
}

// Report returns the reply to a push that ended with err. An error that is not the push's fault is returned.
func (p *Push) Report(err error) ([]byte, error) {
	if err != nil && !isRefusal(err) {
		return nil, err
	}
	var m message
	m.line("unpack ok")
	for _, update := range p.Updates {
		if err == nil {
			m.line("ok %s", update.Ref)
		} else {
			m.line("ng %s %s", update.Ref, oneLine(err))
		}
	}
	return append(m.Bytes(), flush...), nil
}

// An ingestion adds to a store the objects of a pack that some roots reach, and checks that nothing is missing.
type ingestion struct {
	store   *Store
	objects map[Hash]entry
	// shallow says that commits need no parents.
	shallow bool
	// outside has links that leave the pack, until they are checked. Then they are in checked.
	outside, checked map[link]bool
}

// ingest unpacks a pack, which may be empty, and adds what the roots need of it. A root may be of AnyObject.
func (s *Store) ingest(ctx context.Context, pack []byte, roots []link, shallow bool) (err error) {
	in := &ingestion{store: s, shallow: shallow, outside: map[link]bool{}, checked: map[link]bool{}}
	if len(pack) > 0 {
		if in.objects, err = s.unpack(ctx, pack); err != nil {
			return err
		}
	}
	// Depth first: an object is added when it tops the stack for the second time, which is after all that it refers to.
	stack, err := in.follow(ctx, nil, roots)
	for opened := map[Hash]bool{}; err == nil && len(stack) > 0; {
		e := in.objects[stack[len(stack)-1]]
		if opened[e.hash] {
			s.add(e)
			stack = stack[:len(stack)-1]
			continue
		}
		opened[e.hash] = true
		var links []link
		if links, err = e.links(); err == nil {
			if in.shallow && e.kind == plumbing.CommitObject {
				links = links[len(links)-1:]
			}
			slices.Reverse(links) // A commit's history comes before its files, which can then be deltas from it.
			stack, err = in.follow(ctx, stack, links)
		}
	}
	if err != nil {
		return err
	}
	return in.checkOutside(ctx)
}

// follow pushes the links that lead to objects of the pack which are still to be added.
func (in *ingestion) follow(ctx context.Context, stack []Hash, links []link) ([]Hash, error) {
	pushed := map[Hash]bool{}
	for _, to := range links {
		if e, inside := in.objects[to.hash]; inside {
			if err := to.check(e.kind); err != nil {
				return nil, err
			}
			if _, added := in.store.added[to.hash]; !added {
				stack = append(stack, unseen(pushed, to.hash)...)
			}
		} else if !in.checked[to] {
			in.outside[to] = true
		}
	}
	if len(in.outside) >= lookupsAtOnce {
		return stack, in.checkOutside(ctx)
	}
	return stack, context.Cause(ctx)
}

// checkOutside returns an error unless the store has what each link that leaves the pack needs.
func (in *ingestion) checkOutside(ctx context.Context) error {
	var hashes []Hash
	for to := range in.outside {
		hashes = append(hashes, to.hash)
	}
	kinds, err := in.store.kinds(ctx, hashes)
	for to := range in.outside {
		err, in.checked[to] = cmp.Or(err, to.check(kinds[to.hash])), true
	}
	clear(in.outside)
	return err
}

func (l link) check(kind plumbing.ObjectType) error {
	if kind == plumbing.InvalidObject {
		return errs.BadRequest.Errorf("the object %s is needed and was not sent; if the clone is shallow, run git fetch --unshallow", l.hash)
	}
	if l.kind != plumbing.AnyObject && l.kind != kind {
		return errs.BadRequest.Errorf("the object %s is a %s, where a %s is needed", l.hash, kind, l.kind)
	}
	return nil
}

package git

import (
	"context"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/itx/itx/internal/wire/errs"
)

// An adoption adds to a store the objects of a pack that some roots reach, and checks that nothing is missing.
type adoption struct {
	store   *Store
	objects map[Hash]entry
	// shallow says that commits need no parents.
	shallow bool
	// outside has links that leave the pack, until they are checked. Then they are in checked.
	outside, checked map[link]bool
}

// adopt unpacks a pack, which may be empty, and adds what the roots need of it. A root may be of AnyObject.
func (s *Store) adopt(ctx context.Context, pack []byte, roots []link, shallow bool) (err error) {
	a := &adoption{store: s, shallow: shallow, outside: map[link]bool{}, checked: map[link]bool{}}
	if len(pack) > 0 {
		if a.objects, err = s.unpack(ctx, pack); err != nil {
			return err
		}
	}
	// An object is added when it is on top for the second time, which is after all that it refers to.
	stack, err := a.follow(ctx, nil, roots)
	for opened := map[Hash]bool{}; err == nil && len(stack) > 0; {
		e := a.objects[stack[len(stack)-1]]
		if opened[e.hash] {
			s.add(e)
			stack = stack[:len(stack)-1]
			continue
		}
		opened[e.hash] = true
		var links []link
		if links, err = e.links(); err == nil {
			if a.shallow && e.kind == plumbing.CommitObject {
				links = links[len(links)-1:]
			}
			stack, err = a.follow(ctx, stack, links)
		}
	}
	if err != nil {
		return err
	}
	return a.check(ctx)
}

// follow pushes the links that lead to objects of the pack which are still to be added.
func (a *adoption) follow(ctx context.Context, stack []Hash, links []link) ([]Hash, error) {
	pushed := map[Hash]bool{}
	for _, to := range links {
		if e, inside := a.objects[to.hash]; inside {
			if err := to.check(e.kind); err != nil {
				return nil, err
			}
			if _, added := a.store.added[to.hash]; !added {
				stack = append(stack, unseen(pushed, to.hash)...)
			}
		} else if !a.checked[to] {
			a.outside[to] = true
		}
	}
	if len(a.outside) >= headsAtOnce {
		return stack, a.check(ctx)
	}
	return stack, context.Cause(ctx)
}

func (a *adoption) check(ctx context.Context) error {
	links := slices.Collect(maps.Keys(a.outside))
	hashes := make([]Hash, len(links))
	for i, to := range links {
		hashes[i] = to.hash
	}
	kinds, err := a.store.kinds(ctx, hashes)
	for i := 0; err == nil && i < len(links); i++ {
		err, a.checked[links[i]] = links[i].check(kinds[links[i].hash]), true
	}
	clear(a.outside)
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

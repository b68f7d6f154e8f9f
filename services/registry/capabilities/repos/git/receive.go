package git

import (
	"context"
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

// ParsePush reads a request. Of one that is over [MaxPackBytes], a byte more than that is enough.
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
			continue // What a shallow client lacks must be here, as is checked for any.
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
	err := s.adopt(ctx, p.pack, roots, false)
	for i := 0; err == nil && i < len(roots); i++ {
		if roots[i].kind == plumbing.AnyObject {
			_, _, err = s.peel(ctx, roots[i].hash) // Listing the refs will.
		}
	}
	return err
}

// Report returns the reply to a push that ended with err. An error that is not the push's fault is returned.
func (p *Push) Report(err error) ([]byte, error) {
	if len(p.Updates) == 0 || err != nil && !isRefusal(err) {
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

package git

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/go-git/go-git/v5/plumbing/object"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	maxMessageBytes = 64 << 10
	maxPersonBytes  = 256
)

// A Person is the author of a commit.
type Person struct {
	Name  string `json:"name"`
	Email string `json:"email"`
}

// CommitInfo is what a caller supplies for a commit.
type CommitInfo struct {
	Message string `json:"message"`
	Author  Person `json:"author"`
}

// Commit returns a commit with no tree or parents yet. Its committer is the caller, whoever is named as its author.
func (n CommitInfo) Commit(caller *streamsv1.Source) (*object.Commit, error) {
	message, author := strings.TrimSpace(strings.ReplaceAll(n.Message, "\r\n", "\n")), n.Author.Name+n.Author.Email
	switch {
	case message == "" || strings.ContainsRune(message, 0):
		return nil, errs.BadRequest.Errorf("a commit needs a message, which has no NUL")
	case len(message) > maxMessageBytes:
		return nil, errs.LimitExceeded.Errorf("the message has %d bytes, and the limit is %d", len(message), maxMessageBytes)
	case len(author) > maxPersonBytes || strings.ContainsAny(author, "<>") || strings.ContainsFunc(author, unicode.IsControl):
		return nil, errs.BadRequest.Errorf(`the author's name and email must have at most %d bytes, and no "<", ">" or control character`, maxPersonBytes)
	}
	by := object.Signature{Name: "itx " + caller.GetKind(), Email: cmp.Or(caller.GetTokenId(), caller.GetContext(), caller.GetKind()) + "@itx.invalid", When: time.Now().UTC()}
	return &object.Commit{
		Message: message + "\n", Committer: by,
		Author: object.Signature{Name: cmp.Or(strings.TrimSpace(n.Author.Name), by.Name), Email: cmp.Or(n.Author.Email, by.Email), When: by.When},
	}, nil
}

// A queue has commits by their dates. pop returns the latest.
type queue []*object.Commit

func (q *queue) push(commit *object.Commit) {
	i, _ := slices.BinarySearchFunc(*q, commit, func(a, b *object.Commit) int { return a.Committer.When.Compare(b.Committer.When) })
	*q = slices.Insert(*q, i, commit)
}

func (q *queue) pop() *object.Commit {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (s *Store) eachCommit(ctx context.Context, hashes []Hash, visit func(*object.Commit)) error {
	return s.each(ctx, hashes, func(e entry) error {
		var commit object.Commit
		err := e.decode(&commit)
		if err == nil {
			visit(&commit)
		}
		return err
	})
}

// unseen marks hashes as seen, and returns those that were not.
func unseen(seen map[Hash]bool, hashes ...Hash) (fresh []Hash) {
	for _, hash := range hashes {
		if !seen[hash] {
			seen[hash], fresh = true, append(fresh, hash)
		}
	}
	return fresh
}

// Log visits a commit and its ancestors in the order of `git log`, until visit returns false.
func (s *Store) Log(ctx context.Context, from *object.Commit, visit func(*object.Commit) bool) error {
	for next, seen := (queue{from}), map[Hash]bool{}; len(next) > 0; {
		commit := next.pop()
		if !visit(commit) {
			break
		}
		if err := s.eachCommit(ctx, unseen(seen, commit.ParentHashes...), next.push); err != nil {
			return err
		}
	}
	return nil
}

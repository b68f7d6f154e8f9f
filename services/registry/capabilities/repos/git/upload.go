package git

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/itx/itx/internal/wire/errs"
)

// A fetch is a client's request for objects, in either version of the protocol.
type fetch struct {
	wants, haves, shallows []Hash
	depth                  int
	// options has its capabilities, and the lines that are one word, such as "done".
	options map[string]bool
}

func parseFetch(lines []string) (f fetch, err error) {
	f.options = map[string]bool{}
	lists := map[string]*[]Hash{"want": &f.wants, "have": &f.haves, "shallow": &f.shallows}
	for _, line := range lines {
		switch words := strings.Fields(line); {
		case len(words) < 2:
			f.options[line] = true
		case lists[words[0]] != nil:
			if !plumbing.IsHash(words[1]) {
				return f, errs.BadRequest.Errorf("%.80q is not a SHA-1 hash", words[1])
			}
			*lists[words[0]] = append(*lists[words[0]], HashOf(words[1]))
			for _, capability := range words[2:] {
				f.options[capability] = true
			}
		case words[0] == "deepen":
			if f.depth, err = strconv.Atoi(words[1]); err != nil || f.depth < 0 {
				return f, errs.BadRequest.Errorf("the depth %.40q is not a count", words[1])
			}
		default:
			return f, errs.BadRequest.Errorf("this server has no %.40q; to fetch less, use --depth", words[0])
		}
	}
	return f, nil
}

// Upload answers a request to git-upload-pack. An error that is the request's fault goes to the client in the reply.
func (s *Store) Upload(ctx context.Context, refs Refs, request []byte, to io.Writer) error {
	var m message
	sel, banded, err := s.negotiate(ctx, refs, request, &m)
	if isRefusal(err) {
		m.Reset()
		m.line("ERR %s", oneLine(err))
	} else if err != nil {
		return err
	}
	if _, failed := to.Write(m.Bytes()); failed != nil || err != nil || sel == nil {
		return failed
	}
	if !banded {
		return sel.writePack(ctx, to)
	}
	lines := bufio.NewWriterSize(band{to}, maxBandBytes)
	if err := sel.writePack(ctx, lines); err != nil {
		return err
	}
	if err := lines.Flush(); err != nil {
		return err
	}
	_, err = io.WriteString(to, flush)
	return err
}

// maxBandBytes is the most data that a line of the side band has.
const maxBandBytes = 65515

// A band writes data as lines of the side band that has the pack.
type band struct{ to io.Writer }

func (b band) Write(data []byte) (int, error) {
	for part := range slices.Chunk(data, maxBandBytes) {
		if _, err := fmt.Fprintf(b.to, "%04x\x01%s", len(part)+len("0000\x01"), part); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// isRefusal reports whether an error is the request's fault, and not the server's.
func isRefusal(err error) bool {
	return err != nil && slices.Contains([]errs.Code{errs.BadRequest, errs.NotFound, errs.Conflict, errs.Forbidden, errs.LimitExceeded}, errs.From(err).Code)
}

// negotiate writes the reply up to its pack, and returns that pack's objects if it is to have one.
func (s *Store) negotiate(ctx context.Context, refs Refs, request []byte, m *message) (_ *selection, banded bool, err error) {
	lines, rest, err := section(request)
	if err != nil || len(lines) == 0 {
		return nil, false, err
	}
	command, version2 := strings.CutPrefix(lines[0], "command=")
	if version2 && command == "ls-refs" {
		return nil, false, s.listRefs(ctx, refs, lines, m)
	} else if version2 && command != "fetch" {
		return nil, false, errs.BadRequest.Errorf("this server has no command %.40q", command)
	}
	haves, _, err := section(rest)
	if err != nil {
		return nil, false, err
	}
	f, err := parseFetch(append(lines, haves...))
	if err != nil {
		return nil, false, err
	}
	kinds, err := s.kinds(ctx, slices.Concat(f.haves, f.shallows))
	if err != nil {
		return nil, false, err
	}
	unknown := func(hash Hash) bool { return kinds[hash] != plumbing.CommitObject }
	f.haves, f.shallows = slices.DeleteFunc(f.haves, unknown), slices.DeleteFunc(f.shallows, unknown)

	sel := s.newSelection(f.shallows)
	if err := sel.want(ctx, f.wants...); err != nil {
		return nil, false, err
	}
	from, depth := slices.Clone(sel.commits), f.depth
	if f.options["deepen-relative"] {
		from, depth = f.shallows, depth+1
	}
	var cut message
	if f.depth > 0 {
		shallow, unshallow, err := sel.deepen(ctx, from, depth)
		if err != nil {
			return nil, false, err
		}
		cut.lines("shallow %s", shallow)
		cut.lines("unshallow %s", unshallow)
	}
	if version2 && !f.acknowledge2(m, cut.Bytes()) || !version2 && !f.acknowledge0(m, cut.Bytes(), len(rest) > 0) {
		return nil, false, nil
	}
	return sel, version2 || f.options["side-band-64k"], sel.finish(ctx, slices.Concat(f.haves, f.shallows))
}

// acknowledge2 tells the client what is in common, and where its history is cut. It reports whether a pack follows.
func (f fetch) acknowledge2(m *message, cut []byte) bool {
	if !f.options["done"] {
		m.line("acknowledgments")
		if len(f.haves) == 0 {
			m.line("NAK")
			m.mark(flush)
			return false
		}
		m.lines("ACK %s", f.haves)
		m.line("ready")
		m.mark(delimiter)
	}
	if f.depth > 0 || len(f.shallows) > 0 {
		m.line("shallow-info")
		_, _ = m.Write(cut) // A buffer takes it all.
		m.mark(delimiter)
	}
	m.line("packfile")
	return true
}

// acknowledge0 is acknowledge2 for the first version, in which a client may ask only where its history is cut.
func (f fetch) acknowledge0(m *message, cut []byte, negotiates bool) bool {
	if f.depth > 0 {
		_, _ = m.Write(cut) // A buffer takes it all.
		m.mark(flush)
	}
	if !negotiates {
		return false
	}
	done, detailed := f.options["done"], f.options["multi_ack_detailed"]
	if detailed {
		m.lines("ACK %s common", f.haves)
	}
	switch {
	case len(f.haves) == 0:
		m.line("NAK")
	case done || !detailed:
		m.line("ACK %s", f.haves[0])
	default:
		m.line("ACK %s ready", f.haves[0])
		m.line("NAK")
	}
	return done
}

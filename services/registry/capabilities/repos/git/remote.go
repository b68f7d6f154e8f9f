package git

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"

	"github.com/itx/itx/internal/wire/errs"
)

// A Remote makes one request of a git server, and returns the reply. With no body it asks for the refs.
type Remote func(ctx context.Context, service string, body []byte) ([]byte, error)

func errNotGit(what string) error {
	return errs.CapabilityError.Errorf("the remote does not answer as a git server does over smart HTTP: %s", what)
}

// An Advertisement is a remote's refs and capabilities.
type Advertisement struct {
	Refs
	remote       Remote
	capabilities []string
}

// Discover asks a service for its refs.
func (r Remote) Discover(ctx context.Context, service string) (*Advertisement, error) {
	reply, err := r(ctx, service, nil)
	if err != nil {
		return nil, err
	}
	lines, rest, err := section(reply)
	if err == nil && slices.Equal(lines, []string{"# service=" + service}) {
		lines, _, err = section(rest)
	}
	if err != nil {
		return nil, errNotGit("its list of refs cannot be read")
	}
	ad := &Advertisement{remote: r, Refs: Refs{Hashes: map[string]Hash{}}}
	for _, line := range lines {
		ref, capabilities, _ := strings.Cut(line, "\x00")
		ad.capabilities = append(ad.capabilities, strings.Fields(capabilities)...)
		if word, rest, _ := strings.Cut(ref, " "); word == "ERR" {
			return nil, errs.CapabilityError.Errorf("the remote refused: %.500q", rest)
		} else if plumbing.IsHash(word) {
			ad.Hashes[rest] = HashOf(word)
		}
	}
	for _, capability := range ad.capabilities {
		if head, ok := strings.CutPrefix(capability, "symref=HEAD:"); ok {
			ad.Head = head
		} else if format, ok := strings.CutPrefix(capability, "object-format="); ok && format != "sha1" {
			return nil, errs.CapabilityError.Errorf("the remote has %.20q hashes, and only SHA-1 is supported", format)
		}
	}
	return ad, nil
}

// supported returns those of some capabilities that the remote has, each after a space.
func (ad *Advertisement) supported(capabilities ...string) (asked string) {
	for _, capability := range capabilities {
		if slices.Contains(ad.capabilities, capability) {
			asked += " " + capability
		}
	}
	return asked
}

// Download returns a pack that has a commit and its files, without its history if the remote allows.
func (ad *Advertisement) Download(ctx context.Context, commit Hash) ([]byte, error) {
	var m message
	// Nothing is negotiated, but some hosts refuse a client that does not offer multi_ack_detailed.
	m.line("want %s%s", commit, ad.supported("multi_ack_detailed", "ofs-delta", "shallow", "no-progress", "side-band-64k"))
	if ad.supported("shallow") != "" {
		m.line("deepen 1")
	}
	m.mark(flush)
	m.line("done")
	reply, err := ad.remote(ctx, UploadPack, m.Bytes())
	if err != nil {
		return nil, err
	}
	var pack []byte
	for len(reply) > 0 && !bytes.HasPrefix(reply, []byte("PACK")) {
		var line []byte
		if line, reply, err = cutLine(reply); err != nil {
			return nil, errNotGit("its pack cannot be read")
		}
		if data, ok := bytes.CutPrefix(line, []byte{1}); ok {
			pack = append(pack, data...)
		} else if bytes.HasPrefix(line, []byte{3}) || bytes.HasPrefix(line, []byte("ERR ")) {
			return nil, errs.CapabilityError.Errorf("the remote refused: %.500q", bytes.Trim(line, "\x03\n"))
		}
	}
	return append(pack, reply...), nil
}

// ReceiveCommit adds a commit of a pack with its files, and none of its history.
func (s *Store) ReceiveCommit(ctx context.Context, pack []byte, commit Hash) error {
	return s.ingest(ctx, pack, []link{{commit, plumbing.CommitObject}}, true)
}

// Pack writes a pack of the commits after base, which may be none, up to head.
func (s *Store) Pack(ctx context.Context, base, head Hash, to io.Writer) error {
	var known []Hash
	if !base.IsZero() {
		known = []Hash{base}
	}
	sel := s.newSelection(known)
	sel.commits = []Hash{head}
	if err := sel.finish(ctx, known); err != nil {
		return err
	}
	return sel.writePack(ctx, to)
}

// Push moves a ref of the remote's from the hash that it advertised.
func (ad *Advertisement) Push(ctx context.Context, ref string, to Hash, pack []byte) error {
	var m message
	m.line("%s %s %s\x00 report-status", ad.Hashes[ref], to, ref)
	m.mark(flush)
	_, _ = m.Write(pack) // A buffer takes it all.
	reply, err := ad.remote(ctx, ReceivePack, m.Bytes())
	if err != nil {
		return err
	}
	report, _, err := section(reply)
	if err != nil || len(report) == 0 {
		return errNotGit("it did not say whether it took the push")
	}
	if !slices.Equal(report, []string{"unpack ok", "ok " + ref}) {
		refusal := strings.TrimPrefix(strings.TrimPrefix(strings.Join(report, "; "), "unpack ok; "), "ng "+ref+" ")
		return errs.Conflict.Errorf("the remote refused the push: %.1000q", refusal)
	}
	return nil
}

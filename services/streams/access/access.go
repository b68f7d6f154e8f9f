// Package access decides what a caller may do with a stream, and with the subscriptions and schedules on it.
package access

import (
	"context"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/journal"
)

// capability is the name under which a context has the streams.
const capability = "streams"

// A Request is about one stream.
type Request interface {
	GetNamespace() string
	GetPath() string
}

// Door returns the call on the streams capability that does the same as a request, so that both pass the same guards.
func Door(request proto.Message) (*registryv1.AdmitRequest, error) {
	var verb string
	switch r := request.(type) {
	case *streamsv1.ListRequest:
		return &registryv1.AdmitRequest{Ref: r.GetNamespace(), Namespace: true, Path: []string{capability, "list"}}, nil
	case *streamsv1.AppendRequest:
		verb = "append"
	case *streamsv1.ReadRequest:
		verb = "getEvents"
	case *streamsv1.ListSubscriptionsRequest:
		verb = "subscriptions"
	case *streamsv1.ListSchedulesRequest:
		verb = "schedules"
	default:
		name := strings.TrimSuffix(string(request.ProtoReflect().Descriptor().Name()), "Request")
		verb = string(unicode.ToLower(rune(name[0]))) + name[1:]
	}
	about := request.(Request)
	path, err := streampath.Clean(about.GetPath())
	return &registryv1.AdmitRequest{Ref: about.GetNamespace(), Namespace: true, Path: []string{capability, path, verb}}, err
}

// Readable returns the clean form of a path, or an error unless a grant may read the stream there.
func Readable(grant *itxv1.Grant, path string) (string, error) {
	path, err := streampath.Clean(path)
	if err == nil && !auth.ReachesPath(grant, path) {
		err = errs.NotFound.Errorf(`no stream at %q; this grant's streams lie under %q, and a ref with no first slash names one there. An owner shares another by listing ["streams", path] in allow`, path, auth.DataRoot(grant))
	}
	return path, err
}

// Writable is [Readable] for writing.
func Writable(grant *itxv1.Grant, path string) (string, error) {
	path, err := streampath.Clean(path)
	if err == nil {
		err = streampath.CheckWritable(path)
	}
	if err != nil {
		return "", err
	}
	return Readable(grant, path)
}

// Open returns a stream of the project of ctx's caller, if check, which is [Readable] or [Writable], allows it.
func Open(ctx context.Context, j *journal.Journal, path string, check func(*itxv1.Grant, string) (string, error)) (*journal.Stream, error) {
	caller := auth.From(ctx)
	path, err := check(caller.GetGrant(), path)
	if err != nil {
		return nil, err
	}
	return j.Open(ctx, caller.GetOrigin().GetProject(), path)
}

// Installer returns the envelope that a subscription or a schedule runs under if a caller installs it.
// That is its author's, and it ends with all that the call came through.
func Installer(caller *itxv1.Envelope) *itxv1.Envelope {
	author := auth.Author(caller)
	grant := auth.Installed(author.GetGrant(), author.GetOrigin().GetProject())
	if author != caller {
		grant.Bases = caller.GetGrant().GetBases() // They include the author's.
	}
	return &itxv1.Envelope{Grant: grant, Origin: author.GetOrigin()}
}

// Writer returns the root of a confined grant, and nil for any other.
func Writer(grant *itxv1.Grant) *itxv1.Scope {
	if auth.IsConfined(grant) {
		return grant.GetRoot()
	}
	return nil
}

// CheckChange returns an error unless the caller of ctx may change what installer installed. what and key name that.
func CheckChange(ctx context.Context, installer *itxv1.Envelope, what, key string) error {
	grant := auth.Author(auth.From(ctx)).GetGrant()
	if auth.Overrules(grant, installer.GetGrant()) && auth.ReachesContext(grant, installer.GetOrigin()) {
		return nil
	}
	return errs.Forbidden.Errorf("the %s %q is not this grant's to change; use another key", what, key)
}

// Guards asks the registry whether calls would pass the guards of their contexts.
type Guards struct {
	Authority registryv1.AuthorityServiceClient
}

// Check returns an error unless caller could call a path now. With no path, it checks that caller's context exists.
// It fails with [errs.Revoked] if something that caller's grant came through has ended.
func (g Guards) Check(ctx context.Context, caller *itxv1.Envelope, path ...string) error {
	_, err := g.Authority.Admit(ctx, &registryv1.AdmitRequest{Grant: caller.GetGrant(), Ref: caller.GetOrigin().GetContext(), Path: path, CheckToken: auth.Revocable(caller.GetGrant())})
	return err
}

// CheckAppend returns an error unless caller could append to a stream now.
func (g Guards) CheckAppend(ctx context.Context, caller *itxv1.Envelope, path string) error {
	if _, err := Writable(caller.GetGrant(), path); err != nil {
		return err
	}
	return g.Check(ctx, caller, capability, path, "append")
}

package streams

import (
	"context"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

func checkReadable(grant *itxv1.Grant, path string) (string, error) {
	path, err := streampath.Clean(path)
	if err == nil && !auth.ReachesPath(grant, path) {
		err = errs.NotFound.Errorf(`no stream at %q; this grant's streams lie under %q, and a ref with no first slash names one there`, path, auth.Territory(grant))
	}
	return path, err
}

func checkWritable(grant *itxv1.Grant, path string) (string, error) {
	if clean, err := streampath.Clean(path); err == nil && streampath.IsPlatform(clean) {
		return "", errs.Forbidden.Errorf(`only the platform writes %q: the segment "itx", "/secrets" and "/approvals" are reserved; choose another path`, clean)
	}
	return checkReadable(grant, path)
}

// openReadable opens a stream in the project of an admitted call, if the call's grant reaches it.
func (s *Service) openReadable(ctx context.Context, path string) (*stream, error) {
	return s.openChecked(ctx, auth.From(ctx), path, checkReadable)
}

func (s *Service) openChecked(ctx context.Context, caller *itxv1.Envelope, path string, check func(*itxv1.Grant, string) (string, error)) (*stream, error) {
	path, err := check(caller.GetGrant(), path)
	if err != nil {
		return nil, err
	}
	return s.open(ctx, caller.GetOrigin().GetProject(), path)
}

// prepareAppend returns the commit for an admitted append.
func (s *Service) prepareAppend(ctx context.Context, caller *itxv1.Envelope, sources []*streamsv1.Source, request *streamsv1.AppendRequest) (*commit, error) {
	c := &commit{inputs: request.GetEvents(), sources: sources}
	if err := processor.CheckBatch(c.inputs); err != nil {
		return nil, err
	}
	if isForAgents(request) {
		return nil, shard.ErrMoved // A session then calls Append.
	}
	for i, input := range c.inputs {
		if err := processor.CheckEvent(input); err != nil {
			return nil, errs.From(err).Prefixf("events[%d]", i)
		}
	}
	var err error
	c.stream, err = s.openChecked(ctx, caller, request.GetPath(), checkWritable)
	return c, err
}

// Append implements [streamsv1.StreamsServiceServer].
func (s *Service) Append(ctx context.Context, request *streamsv1.AppendRequest) (*streamsv1.AppendResponse, error) {
	if isForAgents(request) {
		return s.appendThroughAgents(ctx, request)
	}
	caller := auth.From(ctx)
	c, err := s.prepareAppend(ctx, caller, []*streamsv1.Source{auth.Source(caller)}, request)
	if err != nil {
		return nil, err
	}
	events, err := s.commit(c)
	return &streamsv1.AppendResponse{Events: events}, err
}

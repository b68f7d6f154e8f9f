package repos

import (
	"bufio"
	"bytes"
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
)

const replyChunkBytes = 256 << 10

// door serves git clients.
type door struct {
	registryv1.UnsafeGitServiceServer
	*Repos
}

// Door returns the service that git clients reach.
func (rs *Repos) Door() rpc.Service {
	return rpc.Service{Desc: &registryv1.GitService_ServiceDesc, Impl: door{Repos: rs}}
}

// admit passes the guards of each method that gives a part of what a request does, and finds its repo.
func (d door) admit(ctx context.Context, request *registryv1.ExchangeRequest) (context.Context, *repo, error) {
	methods := []string{readFile, listFiles, log}
	if request.GetService() == git.ReceivePack {
		methods = []string{commitFiles}
	}
	caller := auth.From(ctx)
	for _, method := range methods {
		admitted, err := d.authority.Admit(ctx, &registryv1.AdmitRequest{
			Grant: caller.GetGrant(), Ref: request.GetRef(), Namespace: true, Path: []string{Name, "get", slugOf(request.GetRepo()), method},
		})
		if err != nil {
			return nil, nil, err
		}
		if caller = auth.At(caller, admitted.GetOrigin()); admitted.GetUnguarded() {
			break
		}
	}
	r, err := d.find(ctx, caller.GetGrant(), caller.GetOrigin(), request.GetRepo())
	return auth.With(ctx, caller), r, err
}

func (d door) Exchange(request *registryv1.ExchangeRequest, stream registryv1.GitService_ExchangeServer) error {
	ctx, r, err := d.admit(stream.Context(), request)
	if err != nil {
		return err
	}
	refs, err := r.refs()
	if err != nil {
		return err
	}
	to := bufio.NewWriterSize(replies{stream, r.id()}, replyChunkBytes)
	var reply []byte
	switch {
	case request.GetAdvertise():
		reply, err = r.objects().Advertise(ctx, refs, request.GetService(), request.GetVersion2())
	case request.GetService() == git.UploadPack:
		err = r.objects().Upload(ctx, refs, request.GetBody(), to)
	default:
		reply, err = d.receive(ctx, r, request.GetBody())
	}
	if err != nil {
		return err
	}
	_, _ = to.Write(reply) // Flush reports a failure.
	return to.Flush()
}

func (d door) receive(ctx context.Context, r *repo, request []byte) ([]byte, error) {
	push, err := git.ParsePush(request)
	if err != nil || len(push.Updates) == 0 {
		return nil, err
	}
	// The slot is taken in the repo's turn, so that the pushes to one repo do not fill them all with waiting.
	release := func() {}
	defer func() { release() }()
	return push.Report(r.write(ctx, func(refs git.Refs, objects *git.Store) ([]git.Update, error) {
		if _, err := r.plan(ctx, refs, push.Updates); err != nil {
			return nil, err
		}
		if err := d.unpacking.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		release = func() { d.unpacking.Release(1) }
		return push.Updates, objects.Receive(ctx, push)
	}))
}

type replies struct {
	stream registryv1.GitService_ExchangeServer
	repo   string
}

func (r replies) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, replyChunkBytes) {
		if err := r.stream.Send(&registryv1.ExchangeResponse{Data: bytes.Clone(chunk), Repo: r.repo}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

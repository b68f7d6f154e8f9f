package repos

import (
	"bufio"
	"bytes"
	"context"
	"slices"

	"golang.org/x/sync/semaphore"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
)

const replyChunkBytes = 256 << 10

// gitService serves git clients.
type gitService struct {
	registryv1.UnsafeGitServiceServer
	finder    *finder
	authority registryv1.AuthorityServiceClient
	unpacking *semaphore.Weighted
}

// admit checks a request against the guards of the methods that could do the same, and finds its repo.
func (g gitService) admit(ctx context.Context, request *registryv1.ExchangeRequest) (context.Context, *repo, error) {
	methods := []string{readFile, listFiles, log}
	if request.GetService() == git.ReceivePack {
		methods = []string{commitFiles}
	}
	name := request.GetRepo()
	if request.GetFromUrl() && ident.Parse(request.GetRef()).Kind == ident.KindChild {
		name = idOf(request.GetRef(), name)
	}
	caller := auth.From(ctx)
	for _, method := range methods {
		admitted, err := g.authority.Admit(ctx, &registryv1.AdmitRequest{
			Grant: caller.GetGrant(), Ref: request.GetRef(), Namespace: true, Path: []string{Name, "get", slugOf(name), method},
		})
		if err != nil {
			return nil, nil, err
		}
		caller = auth.At(caller, admitted.GetOrigin())
		if admitted.GetUnguarded() {
			break
		}
	}
	r, err := g.finder.find(ctx, caller.GetGrant(), caller.GetOrigin(), name)
	return auth.With(ctx, caller), r, err
}

func (g gitService) Exchange(request *registryv1.ExchangeRequest, stream registryv1.GitService_ExchangeServer) error {
	ctx, r, err := g.admit(stream.Context(), request)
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
		reply, err = g.receive(ctx, r, request.GetBody())
	}
	if err != nil {
		return err
	}
	_, _ = to.Write(reply) // Flush reports a failure.
	return to.Flush()
}

func (g gitService) receive(ctx context.Context, r *repo, request []byte) ([]byte, error) {
	push, err := git.ParsePush(request)
	if err != nil || len(push.Updates) == 0 {
		return nil, err
	}
	// A slot for unpacking is taken under the repo's lock, so that pushes which queue for one repo hold none.
	release := func() {}
	defer func() { release() }()
	return push.Report(r.write(ctx, func(refs git.Refs, objects *git.Store) ([]git.Update, error) {
		if _, err := r.plan(ctx, refs, push.Updates); err != nil {
			return nil, err
		}
		if err := g.unpacking.Acquire(ctx, 1); err != nil {
			return nil, err
		}
		release = func() { g.unpacking.Release(1) }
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

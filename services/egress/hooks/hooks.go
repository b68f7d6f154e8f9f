// Package hooks turns third parties' webhooks into events. A delivery is verified with a secret that never leaves the vault.
package hooks

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress/secrets"
)

// Config is what the services need.
type Config struct {
	Shards *shard.Holder
	Conn   grpc.ClientConnInterface
	Store  *secrets.Store
	// Project returns the secrets of a project that this replica holds.
	Project func(ctx context.Context, id string) (*secrets.Project, error)
}

type server struct {
	egressv1.UnsafeHookServiceServer
	egressv1.UnsafeHookInletServiceServer
	Config
	journal   processor.Journal
	authority registryv1.AuthorityServiceClient
	streams   streamsv1.StreamsServiceClient
}

// Services returns the gRPC services.
func Services(config Config) []rpc.Service {
	s := &server{Config: config, authority: registryv1.NewAuthorityServiceClient(config.Conn), streams: streamsv1.NewStreamsServiceClient(config.Conn)}
	s.journal.JournalServiceClient = streamsv1.NewJournalServiceClient(config.Conn)
	return []rpc.Service{
		{Desc: &egressv1.HookService_ServiceDesc, Impl: s, Door: door, Route: route, Shards: config.Shards},
		{Desc: &egressv1.HookInletService_ServiceDesc, Impl: s, Internal: true, Route: route, Shards: config.Shards},
	}
}

func door(request proto.Message) (*registryv1.AdmitRequest, error) {
	verb := "list"
	switch request.(type) {
	case *egressv1.CreateHookRequest:
		verb = "create"
	case *egressv1.DeleteHookRequest:
		verb = "delete"
	}
	return &registryv1.AdmitRequest{Ref: request.(interface{ GetRef() string }).GetRef(), Path: []string{"hooks", verb}}, nil
}

var errNoHook error = errs.NotFound.Errorf("there is no such hook")

func route(ctx context.Context, request proto.Message) (string, error) {
	delivery, ok := request.(*egressv1.ReceiveHookRequest)
	if !ok {
		return auth.From(ctx).GetOrigin().GetProject(), nil
	}
	if project := ident.Parse(delivery.GetContext()).Project(); project != "" {
		return project, nil
	}
	return "", errNoHook
}

// The events of a context's stream of hooks, beside which their records are.
const (
	hookCreated = processor.TypePrefix + "hook/created"
	hookDeleted = processor.TypePrefix + "hook/deleted"
)

func streamOf(at *itxv1.Scope) string { return streampath.Join(at.GetBase(), "itx/hooks") }

func keyOf(at *itxv1.Scope, name string) string { return streampath.Record(streamOf(at), "hook/"+name) }

// ownSecret is the path at which a hook's key is stored, if it was given as text.
func ownSecret(name string) string { return "~/hooks/" + name }

func (s *server) CreateHook(ctx context.Context, request *egressv1.CreateHookRequest) (*egressv1.CreateHookResponse, error) {
	caller := auth.From(ctx)
	at := caller.GetOrigin()
	if err := auth.RequireOwner(caller.GetGrant(), "making a hook"); err != nil {
		return nil, err
	}
	hook := &egressv1.Hook{Name: request.GetName(), Verify: proto.CloneOf(request.GetVerify()), CreatedAt: timestamppb.New(time.Now().Truncate(time.Millisecond))}
	var err error
	if hook.Stream, err = streampath.Clean(streampath.Join(at.GetBase(), request.GetStream())); err != nil {
		return nil, errs.From(err).Prefixf("stream")
	}
	if hook.GetVerify().GetHeader() != "" && hook.GetVerify().GetScheme() != "hmac" {
		return nil, errs.BadRequest.Errorf(`verify.header is only for the scheme "hmac"`)
	}
	_, err = s.Store.Reachable()
	if err := cmp.Or(streampath.CheckWritable(hook.GetStream()), err); err != nil {
		return nil, err
	}
	if hook.Verify.Secret, err = s.storeKey(ctx, caller, hook); err != nil {
		return nil, err
	}
	record := &egressv1.HookRecord{Hook: hook, Installer: &itxv1.Envelope{Grant: auth.Installed(caller.GetGrant(), at.GetProject()), Origin: at}}
	err = s.commit(ctx, hookCreated, hook, &streamsv1.CommitRequest{Records: []*streamsv1.Record{processor.Record(keyOf(at, hook.GetName()), record)}})
	return &egressv1.CreateHookResponse{Hook: s.shown(at, hook)}, err
}

// storeKey returns the absolute path of the secret that verifies a hook. One that is given as text is stored first.
func (s *server) storeKey(ctx context.Context, caller *itxv1.Envelope, hook *egressv1.Hook) (string, error) {
	p, err := s.Project(ctx, caller.GetOrigin().GetProject())
	if err != nil {
		return "", err
	}
	given := hook.GetVerify().GetSecret()
	if secrets.CheckPath(given) != nil {
		info, err := p.Set(ctx, caller, &egressv1.SetSecretRequest{Path: ownSecret(hook.GetName()), Material: string(value.Of(given)), VerifyOnly: true})
		return info.GetAbsolutePath(), err
	}
	found, err := p.Resolve(ctx, caller, given)
	if err != nil {
		return "", err
	}
	if !found.CanVerify() {
		return "", errs.BadRequest.Errorf("verify.secret must be a secret whose material is a string, and %s is not", given)
	}
	return found.Path(), nil
}

func (s *server) commit(ctx context.Context, eventType string, hook *egressv1.Hook, commit *streamsv1.CommitRequest) error {
	caller := auth.From(ctx)
	commit.Namespace, commit.Path = caller.GetOrigin().GetProject(), streamOf(caller.GetOrigin())
	commit.Events, commit.Sources = []*streamsv1.EventInput{processor.Event(eventType, hook)}, []*streamsv1.Source{auth.Source(caller)}
	_, err := s.journal.Commit(ctx, commit)
	return err
}

// shown returns a hook with its URL, which is not stored because the server's address can change.
func (s *server) shown(at *itxv1.Scope, stored *egressv1.Hook) *egressv1.Hook {
	hook := proto.CloneOf(stored)
	hook.Url = s.Store.PublicURL + "/hooks/" + at.GetContext() + "/" + hook.GetName()
	return hook
}

func (s *server) ListHooks(ctx context.Context, request *egressv1.ListHooksRequest) (*egressv1.ListHooksResponse, error) {
	caller := auth.From(ctx)
	at := caller.GetOrigin()
	if auth.IsConfined(caller.GetGrant()) {
		return nil, errs.Forbidden.Errorf("confined code cannot list hooks")
	}
	page, err := s.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{
		Namespace: at.GetProject(), Prefix: keyOf(at, ""), After: keyOf(at, request.GetAfter()), Limit: int32(paging.Limit(request.GetLimit())), //nolint:gosec // It is bounded.
	})
	reply := new(egressv1.ListHooksResponse)
	for _, stored := range page.GetRecords() {
		record := new(egressv1.HookRecord)
		if err := proto.Unmarshal(stored.GetValue(), record); err != nil {
			return nil, err
		}
		reply.Hooks = append(reply.Hooks, s.shown(at, record.GetHook()))
	}
	return reply, err
}

func (s *server) DeleteHook(ctx context.Context, request *egressv1.DeleteHookRequest) (*egressv1.DeleteHookResponse, error) {
	caller := auth.From(ctx)
	if err := auth.RequireOwner(caller.GetGrant(), "deleting a hook"); err != nil {
		return nil, err
	}
	at := caller.GetOrigin()
	record, err := s.read(ctx, at, request.GetName())
	if err != nil {
		return nil, err
	}
	p, err := s.Project(ctx, at.GetProject())
	if err != nil {
		return nil, err
	}
	if err := p.Delete(ctx, caller, ownSecret(request.GetName())); err != nil && !errs.Is(err, errs.NotFound) {
		return nil, err
	}
	return &egressv1.DeleteHookResponse{}, s.commit(ctx, hookDeleted, record.GetHook(), &streamsv1.CommitRequest{DeleteRecords: []string{keyOf(at, request.GetName())}, Essential: true})
}

func (s *server) read(ctx context.Context, at *itxv1.Scope, name string) (*egressv1.HookRecord, error) {
	record := new(egressv1.HookRecord)
	found, err := s.journal.ReadRecord(ctx, at.GetProject(), keyOf(at, name), record)
	if err == nil && !found {
		err = errNoHook
	}
	return record, err
}

package streams

import (
	"context"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/schedule"
	"github.com/itx/itx/services/streams/storage"
	"github.com/itx/itx/services/streams/subscription"
)

// installedPageBytes is the size at which a page of all subscriptions and schedules ends.
const installedPageBytes = 4 << 20

func (s *journalServer) ReadInstalled(ctx context.Context, request *streamsv1.ReadInstalledRequest) (*streamsv1.ReadInstalledResponse, error) {
	reply := new(streamsv1.ReadInstalledResponse)
	paths, size := request.GetPaths(), 0
	if len(paths) == 0 {
		for listed, err := range s.reader.HeldStreams(ctx, request.GetNamespace(), "", request.GetAfter()) {
			if err != nil {
				return nil, err
			}
			paths = append(paths, listed.Path)
		}
	}
	for _, path := range paths {
		stream := storage.RefOf(request.GetNamespace(), path)
		subscriptions, err := subscription.Stored(ctx, s.reader, &stream)
		if err != nil {
			return nil, err
		}
		schedules, err := schedule.Stored(ctx, s.reader, &stream)
		if err != nil {
			return nil, err
		}
		if len(subscriptions)+len(schedules) > 0 {
			found := &streamsv1.ReadInstalledResponse_Stream{Path: path, Subscriptions: subscriptions, Schedules: schedules}
			reply.Streams, size = append(reply.Streams, found), size+proto.Size(found)
		}
		if len(request.GetPaths()) == 0 && size > installedPageBytes {
			break
		}
	}
	return reply, nil
}

func (s *journalServer) CheckInstall(ctx context.Context, request *streamsv1.CheckInstallRequest) (*streamsv1.CheckInstallResponse, error) {
	if request.GetSchedule() != nil {
		return &streamsv1.CheckInstallResponse{}, schedule.Check(auth.From(ctx), request.GetSchedule())
	}
	if err := s.subscriptions.CheckCondition(request.GetSubscription().GetCondition()); err != nil {
		return nil, errs.From(err).Prefixf("condition")
	}
	return &streamsv1.CheckInstallResponse{}, nil
}

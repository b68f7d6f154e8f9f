package egress

import (
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
)

// Fetch implements [egressv1.EgressServiceServer].
func (s *Service) Fetch(stream egressv1.EgressService_FetchServer) error {
	ctx := stream.Context()
	head, err := stream.Recv()
	if err != nil {
		return err
	}
	r, err := newRequest(head, stream.Recv)
	if err != nil {
		return err
	}
	p, err := s.admitted(ctx)
	if err != nil {
		return err
	}
	x, err := s.begin(ctx, p, auth.From(ctx), r.timeout())
	if err != nil {
		return err
	}
	defer x.close()
	response, stopped, err := x.run(r)
	if err != nil {
		return err
	}
	if response != nil {
		return response.stream(stream.Send)
	}
	record, err := x.heldRequest(stopped)
	if x.close(); err == nil {
		err = s.holdAndWait(ctx, record, stopped.rule.GetTimeoutMs(), func(part *egressv1.AwaitResponse) error { return stream.Send(part.GetResponse()) })
	}
	if x.sent {
		return shard.Unmoved(err)
	}
	return err
}

package egress

import (
	"context"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/services/egress/permissions"
	"github.com/itx/itx/services/egress/rules"
	"github.com/itx/itx/services/egress/secrets"
)

func (s internalServer) Preview(ctx context.Context, request *egressv1.PreviewRequest) (*egressv1.PreviewResponse, error) {
	switch {
	case request.GetRule() != nil:
		_, err := rules.Compile([]*egressv1.Rule{request.GetRule()})
		return &egressv1.PreviewResponse{}, err
	case request.GetPermission() != nil:
		permission, err := permissions.Preview(request.GetPermission())
		return &egressv1.PreviewResponse{Permission: permission}, err
	}
	return onSecrets(ctx, s.projects, request, (*secrets.Project).Preview)
}

package grpcapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

func TestReflectionListsNoInternalService(t *testing.T) {
	listed := listing{}.GetServiceInfo()
	assert.Contains(t, listed, registryv1.RegistryService_ServiceDesc.ServiceName)
	assert.Contains(t, listed, "grpc.health.v1.Health")
	for _, internal := range []grpc.ServiceDesc{
		registryv1.AuthorityService_ServiceDesc, registryv1.IngressService_ServiceDesc, streamsv1.JournalService_ServiceDesc,
		egressv1.VaultService_ServiceDesc, agentsv1.InletService_ServiceDesc,
	} {
		assert.NotContains(t, listed, internal.ServiceName)
	}
}

// Package grpcapi is the gRPC door: it says which services are public. Package rpc serves them.
package grpcapi

import (
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

// Services returns the gRPC services that users may call.
func Services() []*grpc.ServiceDesc {
	return []*grpc.ServiceDesc{
		&registryv1.RegistryService_ServiceDesc,
		&registryv1.IdentityService_ServiceDesc,
		&registryv1.RunsService_ServiceDesc,
		&registryv1.SetupService_ServiceDesc,
		&streamsv1.StreamsService_ServiceDesc,
		&streamsv1.BackupService_ServiceDesc,
		&egressv1.EgressService_ServiceDesc,
		&egressv1.AccountService_ServiceDesc,
		&egressv1.HookService_ServiceDesc,
		&agentsv1.AgentsService_ServiceDesc,
		&agentsv1.NotifyService_ServiceDesc,
	}
}

// Reflect adds to a server the reflection that lists [Services] and health, whatever else the server has.
func Reflect(server *grpc.Server) {
	options := reflection.ServerOptions{Services: listing{}}
	grpc_reflection_v1.RegisterServerReflectionServer(server, reflection.NewServerV1(options))
	grpc_reflection_v1alpha.RegisterServerReflectionServer(server, reflection.NewServer(options)) //nolint:staticcheck // Many clients know only this version.
}

type listing struct{}

func (listing) GetServiceInfo() map[string]grpc.ServiceInfo {
	listed := map[string]grpc.ServiceInfo{grpc_health_v1.Health_ServiceDesc.ServiceName: {}}
	for _, desc := range Services() {
		listed[desc.ServiceName] = grpc.ServiceInfo{}
	}
	return listed
}

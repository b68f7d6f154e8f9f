package e2e

import (
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// internalMethods returns every method that is only for itx's own services.
func internalMethods() (names []string) {
	for _, desc := range []grpc.ServiceDesc{
		streamsv1.JournalService_ServiceDesc, registryv1.AuthorityService_ServiceDesc, registryv1.IngressService_ServiceDesc,
		egressv1.VaultService_ServiceDesc, egressv1.HoldService_ServiceDesc, itxv1.PortsService_ServiceDesc,
		egressv1.CourierService_ServiceDesc, agentsv1.InletService_ServiceDesc,
	} {
		for _, method := range desc.Methods {
			names = append(names, "/"+desc.ServiceName+"/"+method.MethodName)
		}
		for _, stream := range desc.Streams {
			names = append(names, "/"+desc.ServiceName+"/"+stream.StreamName)
		}
	}
	return names
}

// checkOnlyServicesAreTrusted calls each port of a deployment as a user, with the envelope of an admin.
func checkOnlyServicesAreTrusted(t *testing.T, p *Project, ports []string) {
	envelope, err := proto.Marshal(&itxv1.Envelope{Grant: &itxv1.Grant{Kind: "admin", Owner: true}})
	require.NoError(t, err)
	as := func(token string, more ...string) context.Context {
		return metadata.AppendToOutgoingContext(bounded(t), append(more,
			"authorization", "Bearer "+token, "itx-envelope-bin", string(envelope), "itx-forwarded", "1")...)
	}
	create := &registryv1.CreateProjectRequest{Slug: p.Slug + "-forged"}
	for _, address := range ports {
		conn := dialPort(t, p.Deployment, address)
		admin := p.Deployment.AdminToken
		for _, ctx := range []context.Context{as(admin), as(admin, "itx-cluster-token", admin), as(admin, "itx-cluster-token", "")} {
			for _, method := range internalMethods() {
				refusal := errs.From(conn.Invoke(ctx, method, new(emptypb.Empty), new(emptypb.Empty)))
				require.NotNil(t, refusal, "%s at %s", method, address)
				assert.Regexp(t, "unknown service|own services", refusal.Message, "%s at %s", method, address)
			}
		}
		for _, ctx := range []context.Context{as(p.Token), as(""), as(p.Token, "itx-cluster-token", p.Token)} {
			_, err := registryv1.NewRegistryServiceClient(conn).CreateProject(ctx, create)
			require.Error(t, err, address)
			assert.Contains(t, []errs.Code{errs.Forbidden, errs.Unauthenticated, errs.NotFound}, errs.From(err).Code, address)
		}
	}

	// Not even the cluster's token passes through REST.
	encoded := base64.StdEncoding.EncodeToString(envelope)
	reply, err := p.Send(bounded(t), http.MethodPost, "/v1/projects", Object{"slug": create.GetSlug()},
		"Itx-Envelope-Bin", encoded, "Itx-Cluster-Token", p.Deployment.ClusterToken,
		"Grpc-Metadata-Itx-Envelope-Bin", encoded, "Grpc-Metadata-Itx-Cluster-Token", p.Deployment.ClusterToken)
	require.NoError(t, err)
	reply.Fails(t, errs.Forbidden)
	p.Admin().Get(t, "/v1/contexts/"+create.GetSlug()).Fails(t, errs.NotFound)
}

func TestUsersCannotPoseAsServices(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		var ports []string
		for _, process := range p.Deployment.Processes {
			ports = append(ports, process.HTTP, process.GRPC)
			if slices.Contains(process.Args, "--cluster") {
				ports = append(ports, process.Cluster)
			}
		}
		checkOnlyServicesAreTrusted(t, p, ports)

		ctx := metadata.AppendToOutgoingContext(bounded(t), "itx-cluster-token", p.Deployment.ClusterToken)
		authenticate := func(address string) error {
			_, err := registryv1.NewAuthorityServiceClient(dialPort(t, p.Deployment, address)).Authenticate(ctx, &registryv1.AuthenticateRequest{Token: p.Token})
			return err
		}
		requireCode(t, authenticate(p.Gateway.GRPC), errs.NotFound)
		if p.Deployment.Shape == topology.Cluster {
			require.NoError(t, authenticate(p.Deployment.Running("registry")[0].Cluster))
		}
	})
}

func TestReplicasShareTheGRPCPortWithUsers(t *testing.T) {
	t.Parallel()
	d := deploy(t, topology.Config{Shape: topology.Replicas, Args: []string{"--cluster=", "--advertise="}})
	p := d.NewProject(t)
	assert.Contains(t, d.Gateway(0).Log(), "advertise="+d.Gateway(0).GRPC)
	for i := range 2 { // One of them forwards.
		events := p.Via(i).Run(t, `async (itx) => itx.streams.get("/shared").append({ type: "t" })`)
		assert.Equal(t, int64(i+1), events.Get("0.offset").Int())
	}
	checkOnlyServicesAreTrusted(t, p, []string{p.Gateway.HTTP, p.Gateway.GRPC})
}

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func eachLanguage(t *testing.T, shapes []topology.Shape, scenario func(t *testing.T, p *Project, l language)) {
	t.Helper()
	t.Parallel()
	for _, l := range []language{python, node} {
		t.Run(l.folder, func(t *testing.T) {
			shared(t, shapes, func(t *testing.T, p *Project) { scenario(t, p, l) })
		})
	}
}

func TestGeneratedStubsAppendTailAndPull(t *testing.T) {
	eachLanguage(t, singleShape, func(t *testing.T, p *Project, l language) {
		run := func(name string, args ...string) string {
			return outputOf(t, p.At("self").example(t, l, name, args...), "").OK(t)
		}
		const payload = `{"id": 9007199254740993, "item": "thé 🍵"}`
		assert.Equal(t, "1\n", run("append", "/orders", "placed", payload))
		tail := inBackground(t, p.Via(1).example(t, l, "tail", "/orders")).prints(t, "1 placed "+payload)
		p.Post(t, "/v1/streams/"+p.ID+"/orders:append", `{"events": [{"type": "paid", "payload": 5}]}`).OK(t)
		tail.prints(t, "2 paid 5")

		assert.Subset(t, strings.Split(run("pull", "/orders", "worker"), "\n"), []string{"1 placed " + payload, "2 paid 5"})
		offset := p.Post(t, "/v1/streams/"+p.ID+"/orders:append", `{"events": [{"type": "sent", "payload": 6}]}`).OK(t).Get("events.0.offset")
		assert.Equal(t, offset.String()+" sent 6\n", run("pull", "/orders", "worker"), "what was acknowledged does not come again")
	})
}

func TestGeneratedStubsProvideAndInvoke(t *testing.T) {
	eachLanguage(t, bothShapes, func(t *testing.T, p *Project, l language) {
		provider := inBackground(t, p.Via(1).example(t, l, "provide")).prints(t, "providing stats")
		assert.Equal(t, "1.5\n", outputOf(t, p.example(t, l, "invoke", "stats.mean", "[1, 2]"), "").OK(t))
		outputOf(t, p.example(t, l, "invoke", "stats.mode", "[1]"), "").Fails(t, "stats has no 'mode'")
		p.Invoke(t, []string{"stats", "mean"}, []int{}).Fails(t, errs.CapabilityError)
		p.expect(t, `
			const maxima = await Promise.all(Array.from({ length: 200 }, (_, i) => itx.stats.max([-1, i])));
			return maxima.every((max, i) => max === i);`, `true`)

		p.Post(t, "/v1/contexts/"+p.ID+":revokeCapability", Object{"name": "stats"}).OK(t)
		assert.Zero(t, provider.exitCode(t), "a provider that is released ends")
	})
}

func TestGrpcurlNeedsOnlyReflection(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		grpcurl := func(args ...string) Output {
			flags := []string{"-plaintext", "-H", "authorization: Bearer " + p.Token}
			return outputOf(t, p.program(t, repoPath(t, ".tools/grpcurl/bin/grpcurl"), slices.Concat(flags, args)...), "")
		}
		for _, address := range []string{p.Gateway.GRPC, p.Gateway.HTTP} {
			services := strings.Fields(grpcurl(address, "list").OK(t))
			require.Subset(t, services, []string{
				"grpc.health.v1.Health", "itx.agents.v1.AgentsService", "itx.egress.v1.EgressService", "itx.registry.v1.RegistryService",
				"itx.streams.v1.BackupService", "itx.streams.v1.StreamsService",
			})
			assert.Contains(t, grpcurl(address, "describe").OK(t), "rpc Session ( stream .itx.registry.v1.SessionRequest )")
		}
		call := func(method, request string) Output { return grpcurl("-d", request, p.Gateway.GRPC, method) }
		call("itx.streams.v1.StreamsService/Append", `{"namespace": "self", "path": "/x", "events": [{"type": "t", "payload": "[1]"}]}`).OK(t)
		read := call("itx.streams.v1.StreamsService/Read", `{"namespace": "self", "path": "/x"}`).OK(t)
		assert.Equal(t, "[1]", gjson.Get(read, "events.0.payload").String())
		run := call("itx.registry.v1.RegistryService/Run", `{"ref": "self", "code": "async () => 6 * 7"}`).OK(t)
		assert.Equal(t, "42", gjson.Get(run, "result").String())
		assert.Contains(t, call("itx.registry.v1.RegistryService/Session", `{"calls": [{"id": 1, "ref": "self", "path": ["describe"]}]}`).OK(t), p.ID)
		call("itx.registry.v1.RegistryService/Invoke", `{"ref": "self", "path": ["missing"]}`).Fails(t, "NotFound", "missing")
	})
}

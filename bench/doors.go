package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/limits"
)

const (
	doorCalls = 15
	doorTime  = 2 * time.Second
)

// A door returns the median milliseconds of a job.
type door struct {
	name string
	time func(job) float64
}

// timed returns the door that makes calls one at a time. Only the function that prepare returns is timed.
func timed(name string, prepare func(call) func()) door {
	return door{name, func(j job) float64 {
		prepare(j.next())()
		var times []float64
		for first := time.Now(); len(times) < 3 || len(times) < doorCalls && time.Since(first) < doorTime; {
			do := prepare(j.next())
			began := time.Now()
			do()
			times = append(times, time.Since(began).Seconds()*1000)
		}
		return median(times)
	}}
}

const mcpDoor = "MCP"

func doorsOf(s *stage, itx instance) []door {
	url, transport, project := itx.Gateway(0).URL(), newTransport(), itx.connect()
	post := func(route, body string) string {
		return s.exchange(transport, http.MethodPost, url+route, "Bearer "+itx.token, body)
	}
	posting := func(route, body string) func() { return func() { post(route, body) } }
	conn := must(grpc.NewClient(itx.Gateway(0).GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.MessageBytes))))
	s.later(conn.Close)
	run := func(stdin, program string, args ...string) string {
		cmd := exec.CommandContext(s.ctx, program, args...) //nolint:gosec // This benchmark's own.
		cmd.Env, cmd.Stdin, cmd.Stderr = append(topology.Environ(), "ITX_URL="+url, "ITX_TOKEN="+itx.token), strings.NewReader(stdin), os.Stderr
		return string(must(cmd.Output()))
	}
	// An MCP client is confined, so it is lent each job as an alias.
	lent := must(project.Extend(s.ctx, client.Child{Name: "mcp"}))
	return []door{
		timed("REST", func(c call) func() { return posting("/v1/contexts/default:invoke", c.invocation()) }),
		timed("gRPC", func(c call) func() {
			request := &registryv1.InvokeRequest{Ref: "default", Path: c.path, Args: c.list()}
			return func() {
				must(registryv1.NewRegistryServiceClient(conn).Invoke(auth.WithAuthorization(s.ctx, "Bearer "+itx.token), request))
			}
		}),
		timed("Go SDK", func(c call) func() { return func() { c.on(s, project) } }),
		{"Cap'n Web", func(j job) float64 {
			var calls []string
			for range doorCalls + 1 {
				calls = append(calls, j.next().invocation())
			}
			return must(strconv.ParseFloat(strings.TrimSpace(run("["+strings.Join(calls, ",")+"]", "node", peerFile("door-driver.js"))), 64))
		}},
		timed("script", func(c call) func() {
			return posting("/v1/contexts/default:run", `{"code":"async (itx) => itx.invoke(vars)","vars":`+c.invocation()+`}`)
		}),
		timed(mcpDoor, func(c call) func() {
			name := strings.Join(c.path, ".")
			if target := max(len(c.path)-1, 1); name != "runs.start" { // No alias may start a run, so it starts its own.
				must(lent.Invoke(s.ctx, "provideCapability", map[string]any{"name": "job", "capability": project.At(c.path[:target]...)}))
				name = strings.Join(append([]string{"job"}, c.path[target:]...), ".")
			}
			code := "async (itx) => itx." + name + "(...vars.args)"
			body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exec_typescript","arguments":{"code":` + asJSON(code) + `,"vars":{"args":` + c.list() + `}}}}`
			return func() {
				if reply := post("/mcp/"+lent.Ref(), body); !strings.Contains(reply, `"content"`) || strings.Contains(reply, `"isError":true`) {
					panic(reply)
				}
			}
		}),
		timed("CLI", func(c call) func() {
			last := len(c.args) - 1
			return func() {
				run(c.args[last], s.binary, slices.Concat([]string{"invoke", asJSON(c.path)}, c.args[:last], []string{"-"})...)
			}
		}),
	}
}

// reportDoors times each feature through each door, on a small input, a large one, and one ten times that.
func reportDoors(s *stage) {
	model := httptest.NewServer(instantModel(new(atomic.Int64)))
	defer model.Close()
	api := s.httpServer("")
	var header string
	var lines [][]string
	for _, size := range []int{200, 70_000, 700_000} {
		itx := s.itx(topology.Single, "--egress-allow", "127.0.0.1/32", "--ai-base-url", model.URL, "--ai-model", "instant", "--ai-allow-model", "typed")
		doors, project := doorsOf(s, itx), itx.connect()
		header = "| feature | input |"
		for _, d := range doors {
			header += " " + d.name + " |"
		}
		header += "\n|" + strings.Repeat("---|", len(doors)+2)
		for i, j := range slices.Concat(jobsOf(s, project, api, size), upkeepOf(s, project, max(size/1400, 1))) {
			line := fmt.Sprintf("| %s | %s |", j.name, j.input)
			for _, d := range doors {
				if j.forOwners && d.name == mcpDoor {
					line += " |"
				} else {
					line += fmt.Sprintf(" %.1f |", d.time(j))
				}
			}
			if i == len(lines) {
				lines = append(lines, nil)
			}
			lines[i] = append(lines[i], line)
		}
	}
	fmt.Println(header + "\n" + strings.Join(slices.Concat(lines...), "\n"))
}

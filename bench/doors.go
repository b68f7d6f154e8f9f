package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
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

// timed returns the door that does a job by one function, with one caller.
func timed(name string, do func(job)) door {
	return door{name, func(j job) float64 {
		do(j)
		var times []float64
		for first := time.Now(); len(times) < 3 || len(times) < doorCalls && time.Since(first) < doorTime; {
			began := time.Now()
			do(j)
			times = append(times, time.Since(began).Seconds()*1000)
		}
		return median(times)
	}}
}

func doorsOf(s *stage, itx instance) []door {
	url, transport, project := itx.Gateway(0).URL(), newTransport(), itx.connect()
	post := func(route, body string) string {
		return s.exchange(transport, http.MethodPost, url+route, "Bearer "+itx.token, body)
	}
	invocation := func(j job) string { return `{"path":` + asJSON(j.path) + `,"args":` + j.args + `}` }
	conn := must(grpc.NewClient(itx.Gateway(0).GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.MessageBytes))))
	s.later(conn.Close)
	run := func(stdin, program string, args ...string) string {
		cmd := exec.CommandContext(s.ctx, program, args...) //nolint:gosec // This benchmark's own.
		cmd.Env, cmd.Stdin, cmd.Stderr = append(topology.Environ(), "ITX_URL="+url, "ITX_TOKEN="+itx.token), strings.NewReader(stdin), os.Stderr
		return string(must(cmd.Output()))
	}
	items := func(j job) (args []string) {
		for _, item := range must(value.Value(j.args).Items()) {
			args = append(args, string(item))
		}
		return args
	}
	// An MCP client is confined, so it is lent each job as an alias.
	lent := must(project.Extend(s.ctx, client.Child{Name: "mcp"}))
	return []door{
		timed("REST", func(j job) { post("/v1/contexts/default:invoke", invocation(j)) }),
		timed("gRPC", func(j job) {
			must(registryv1.NewRegistryServiceClient(conn).Invoke(auth.WithAuthorization(s.ctx, "Bearer "+itx.token), &registryv1.InvokeRequest{Ref: "default", Path: j.path, Args: j.args}))
		}),
		{"Go SDK", func(j job) float64 {
			var args []any
			for _, item := range items(j) {
				args = append(args, client.JSON(item))
			}
			return timed("", func(j job) { must(project.At(j.path...).Call(s.ctx, args...)) }).time(j)
		}},
		{"Cap'n Web", func(j job) float64 {
			return must(strconv.ParseFloat(strings.TrimSpace(run(invocation(j), "node", peerFile("door-driver.js"), strconv.Itoa(doorCalls))), 64))
		}},
		timed("script", func(j job) {
			post("/v1/contexts/default:run", `{"code":"async (itx) => itx.invoke(vars)","vars":`+invocation(j)+`}`)
		}),
		{"MCP", func(j job) float64 {
			last := len(j.path) - 1
			must(lent.Invoke(s.ctx, "provideCapability", map[string]any{"name": "job", "capability": project.At(j.path[:max(last, 1)]...)}))
			code := "async (itx) => itx." + strings.Join(append([]string{"job"}, j.path[max(last, 1):]...), ".") + "(...vars.args)"
			body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"exec_typescript","arguments":{"code":` + asJSON(code) + `,"vars":{"args":` + j.args + `}}}}`
			return timed("", func(job) {
				reply := post("/mcp/"+lent.Ref(), body)
				if !strings.Contains(reply, `"content"`) || strings.Contains(reply, `"isError":true`) {
					panic(reply)
				}
			}).time(j)
		}},
		{"CLI", func(j job) float64 {
			args := items(j)
			stdin := args[len(args)-1]
			args[len(args)-1] = "-"
			return timed("", func(j job) { run(stdin, s.binary, append([]string{"invoke", asJSON(j.path)}, args...)...) }).time(j)
		}},
	}
}

// reportDoors times each feature through each door, on a small input, a large one, and one ten times that.
func reportDoors(s *stage) {
	itx, api := s.itx(topology.Single, "--egress-allow", "127.0.0.1/32"), s.httpServer("")
	doors, header := doorsOf(s, itx), "| feature | input |"
	for _, d := range doors {
		header += " " + d.name + " |"
	}
	fmt.Println(header + "\n|" + strings.Repeat("---|", len(doors)+2))
	var lines [][]string
	for _, size := range []int{200, 70_000, 700_000} {
		for i, j := range jobsOf(s, itx.connect(), api, size) {
			line := fmt.Sprintf("| %s | %s |", j.name, humanize.Bytes(uint64(size))) //nolint:gosec // Positive.
			for _, d := range doors {
				line += fmt.Sprintf(" %.1f |", d.time(j))
			}
			if i == len(lines) {
				lines = append(lines, nil)
			}
			lines[i] = append(lines[i], line)
		}
	}
	fmt.Println(strings.Join(slices.Concat(lines...), "\n"))
}

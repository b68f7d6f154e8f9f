package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/testing/testenv"
	"github.com/itx/itx/internal/testing/topology"
)

// natsServer is built from its source when a row first needs it.
const natsServer = "github.com/nats-io/nats-server/v2@v2.15.3"

var (
	root      = sync.OnceValue(func() string { return must(topology.Root(context.Background())) })
	itxBinary = sync.OnceValue(func() string { return must(topology.Build(context.Background())) })

	natsBinary = sync.OnceValue(func() string {
		folder := filepath.Join(root(), ".tools")
		install := exec.CommandContext(context.Background(), "go", "install", natsServer)
		install.Env, install.Stderr = append(os.Environ(), "GOBIN="+folder), os.Stderr
		check(install.Run())
		return filepath.Join(folder, "nats-server")
	})
)

func peerFile(name string) string { return filepath.Join(root(), "bench", "peers", name) }

// A stage has the servers of one row.
type stage struct {
	ctx    context.Context
	cancel func()
	// workerdFlags are given to each workerd that starts from now on.
	workerdFlags []string
	length       time.Duration
	stops        []func() error

	binary          string              // of itx; if empty, it is built from this checkout
	servers         []*topology.Process // of itx
	cpuPerOperation float64             // the servers' seconds, in the last measurement of a rate
}

// cpu returns the seconds for which itx's servers and their children have run.
func (s *stage) cpu() (seconds float64) {
	for _, server := range s.servers {
		seconds += cpuOf(server.PID())
	}
	return seconds
}

// newStage returns a stage whose context ends after limit.
func newStage(length, limit time.Duration) *stage {
	ctx, cancel := context.WithCancel(context.Background())
	time.AfterFunc(limit, cancel)
	return &stage{ctx: ctx, cancel: cancel, length: length}
}

func (s *stage) clear() {
	s.cancel()
	for _, stop := range slices.Backward(s.stops) {
		check(stop())
	}
}

func (s *stage) later(stop func() error) { s.stops = append(s.stops, stop) }

// An instance is one process of itx with its default settings, and a member of its default project.
type instance struct {
	*topology.Deployment
	stage *stage
	token string
}

func (s *stage) itx(shape topology.Shape, args ...string) instance {
	if s.binary == "" {
		s.binary = itxBinary()
	}
	d := must(topology.Start(s.ctx, topology.Config{Binary: s.binary, Shape: shape, Replicas: 1, Args: args}))
	s.later(d.Stop)
	s.servers = append(s.servers, d.Processes...)
	admin := instance{d, s, d.AdminToken}
	return instance{d, s, must(admin.connect().CreateToken(s.ctx, client.TokenOptions{})).Text}
}

// connect returns the project's handle on a new connection.
func (i instance) connect() client.Handle {
	c := must(client.Connect(i.stage.ctx, i.Gateway(0).GRPC, i.token))
	i.stage.later(c.Close)
	return c.Context(ident.DefaultSlug)
}

func (s *stage) program(name string, args func(addr, dir string) []string) string {
	return s.start(name, args).Addr()
}

func (s *stage) start(name string, args func(addr, dir string) []string) *testenv.Program {
	p := must(testenv.StartProgram(s.ctx, name, args))
	s.later(p.Stop)
	return p
}

// nats starts a server, and returns the function that connects to it.
func (s *stage) nats(jetStream string) func() *nats.Conn {
	addr := s.program(natsBinary(), func(addr, dir string) []string {
		config := filepath.Join(dir, "nats.conf")
		check(os.WriteFile(config, fmt.Appendf(nil, "listen: %q\njetstream { store_dir: %q\n%s }\n", addr, dir, jetStream), 0o600))
		return []string{"-c", config}
	})
	return func() *nats.Conn {
		conn := must(nats.Connect("nats://" + addr))
		s.later(func() error { conn.Close(); return nil })
		return conn
	}
}

func (s *stage) workerd() string { return "http://" + s.workerdProgram().Addr() }

func (s *stage) workerdProgram() *testenv.Program {
	return s.start(peerFile("node_modules/workerd/bin/workerd"), func(addr, dir string) []string {
		return append([]string{"serve", "--experimental", peerFile("workerd.capnp"), "--socket-addr", "http=" + addr, "--directory-path", "disk=" + dir}, s.workerdFlags...)
	})
}

// fasterMode measures a rate of workerd's on one thread and on several, and takes the higher.
func fasterMode(workerd side) side {
	return func(s *stage) func() float64 {
		one := workerd(s)
		s.workerdFlags = []string{"--multithreaded"}
		several := workerd(s)
		return func() float64 { return max(one(), several()) }
	}
}

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	floodTime = 10 * time.Second
	// history is a stream of the flooding project's, which has 10 MB.
	history = "/history"
)

// A flood is what the callers of one project do over and over, spread over some connections.
type flood struct {
	name                 string
	callers, connections int
	do                   func(ctx context.Context, project client.Handle, caller, n int) error
}

func eventsOf(count, size int) []client.EventInput {
	var text strings.Builder
	for n := 0; text.Len() < size; n++ {
		text.WriteString(payload(0, n) + ",")
	}
	return slices.Repeat([]client.EventInput{{Type: "t", Payload: client.JSON("[" + text.String() + "0]")}}, count)
}

func floods() []flood {
	appending := func(count, size int) func(context.Context, client.Handle, int, int) error {
		events := eventsOf(count, size)
		return func(ctx context.Context, project client.Handle, caller, _ int) error {
			_, err := project.Stream(fmt.Sprint("/s", caller%64)).Append(ctx, events...)
			return err
		}
	}
	running := func(body string, enqueued bool) func(context.Context, client.Handle, int, int) error {
		return func(ctx context.Context, project client.Handle, caller, n int) error {
			code := fmt.Sprintf("async () => { const id = [%d, %d]; %s }", caller, n, body)
			_, err := project.Run(ctx, client.Script{Code: code, Enqueued: enqueued})
			return err
		}
	}
	return []flood{
		{"None", 0, 0, nil},
		{"3,000 scripts that loop for ever", 3000, 8, running("for (;;);", false)},
		{"200 scripts of 500 kB of TypeScript", 200, 4, running(strings.Repeat("{ const n: number = 1; }", 20_000), false)},
		{"Queued scripts that sleep", 64, 1, running("await new Promise((r) => setTimeout(r, 20000));", true)},
		{"20,000 small appends", 20_000, 16, appending(1, payloadBytes)},
		{"2,000 appends of 200 kB, on 100 sessions", 2000, 100, appending(1, 200_000)},
		{"200 appends of 8 MB", 200, 4, appending(16, 500_000)},
		{"1,000 reads of 2 MiB", 1000, 8, func(ctx context.Context, project client.Handle, _, _ int) error {
			_, err := project.Stream(history).Read(ctx, client.Selector{}, 0)
			return err
		}},
		{"1,000 replays of 10 MB", 1000, 8, func(ctx context.Context, project client.Handle, _, _ int) (err error) {
			for _, err = range project.Stream(history).Events(ctx, client.Selector{}) { //nolint:revive // Reading is the work.
			}
			return err
		}},
	}
}

// reportOverload has one project flood a server, and prints what another's calls take meanwhile.
func reportOverload(*stage) {
	fmt.Println("| flood | done | shed | append | script | schedule | memory |\n|---|---|---|---|---|---|---|")
	for _, f := range floods() {
		fmt.Println(f.measure())
	}
}

func (f flood) measure() string {
	s := newStage(floodTime, 5*time.Minute)
	defer s.clear()
	itx := s.itx(topology.Single)
	admin := must(client.Connect(s.ctx, itx.Gateway(0).GRPC, itx.AdminToken))
	s.later(admin.Close)
	must(admin.CreateProject(s.ctx, "quiet"))
	member := must(client.Connect(s.ctx, itx.Gateway(0).GRPC, must(admin.Context("quiet").CreateToken(s.ctx, client.TokenOptions{})).Text))
	s.later(member.Close)
	quiet := member.Context("quiet")

	must(itx.connect().Stream(history).Append(s.ctx, eventsOf(2000, 5000)...))
	var loud []client.Handle
	for range f.connections {
		loud = append(loud, itx.connect())
	}
	flooding, stop := context.WithTimeout(s.ctx, floodTime)
	defer stop()
	var all sync.WaitGroup
	var done, shed atomic.Int64
	for caller := range f.callers {
		all.Go(func() {
			for n := 0; flooding.Err() == nil; n++ {
				switch err := f.do(flooding, loud[caller%len(loud)], caller, n); {
				case err == nil:
					done.Add(1)
				case errs.Is(err, errs.LimitExceeded):
					shed.Add(1)
					time.Sleep(time.Second)
				case !errs.Is(err, errs.Timeout) && flooding.Err() == nil:
					panic(err)
				}
			}
		})
	}

	probes := []func(n int){
		func(n int) { must(quiet.Stream("/s").Append(s.ctx, eventOf(0, n))) },
		func(n int) {
			must(quiet.Run(s.ctx, client.Script{Code: fmt.Sprintf("async (): Promise<number> => %d", n)}))
		},
		func(n int) {
			stream := quiet.Stream(fmt.Sprint("/timer", n))
			must(stream.Schedule(s.ctx, client.Schedule{Key: "k", Event: client.EventInput{Type: "due"}, At: time.Now()}))
			must(stream.WaitFor(s.ctx, client.Selector{Types: []string{"due"}}))
		},
	}
	figures := make([]string, len(probes))
	for i, probe := range probes {
		all.Go(func() {
			var times []float64
			for n := 0; flooding.Err() == nil; n++ {
				time.Sleep(100 * time.Millisecond)
				began := time.Now()
				probe(n)
				times = append(times, time.Since(began).Seconds()*1000)
			}
			figures[i] = fmt.Sprintf("%.1f, %.0f", median(times), slices.Max(times))
		})
	}
	var memory float64
	for ; flooding.Err() == nil; time.Sleep(250 * time.Millisecond) {
		memory = max(memory, memoryOf(itx.Gateway(0).PID()))
	}
	all.Wait()
	return fmt.Sprintf("| %s | %d | %d | %s | %.0f MiB |", f.name, done.Load(), shed.Load(), strings.Join(figures, " | "), memory)
}

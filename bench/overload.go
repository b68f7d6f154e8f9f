package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
)

const floodTime = 10 * time.Second

var onlyFloods = flag.String("floods", "", "with -report overload, a regular expression for the names of the floods; all by default")

// reportOverload has a confined token flood a server, and prints what its neighbours' calls take meanwhile.
func reportOverload(*stage) {
	fmt.Println("| flood | done | shed | append | script | schedule | alarm | queued | failed | delete | memory |\n|---|---|---|---|---|---|---|---|---|---|---|")
	chosen := regexp.MustCompile(*onlyFloods)
	for _, f := range floods() {
		if chosen.MatchString(f.name) {
			s := newStage(floodTime, 5*time.Minute)
			fmt.Println((&overload{flood: f, stage: s}).measure())
			s.clear()
		}
	}
}

// An overload is one flood on a server of its own.
type overload struct {
	flood
	stage *stage
	itx   instance

	done, shed, failed atomic.Int64
	memory             float64 // MiB

	mu    sync.Mutex
	times [len(probes)][]float64 // milliseconds
}

// probes are what a neighbour does for the nth time.
var probes = [...]func(ctx context.Context, h client.Handle, n int64) error{
	func(ctx context.Context, h client.Handle, n int64) error {
		_, err := h.Stream("s").Append(ctx, eventOf(0, int(n)))
		return err
	},
	func(ctx context.Context, h client.Handle, n int64) error {
		_, err := h.Run(ctx, client.Script{Code: fmt.Sprintf("async (): Promise<number> => %d", n)})
		return err
	},
	func(ctx context.Context, h client.Handle, n int64) error {
		stream := h.Stream(fmt.Sprint("timer", n))
		_, err := stream.Schedule(ctx, client.Schedule{Key: "k", Event: client.EventInput{Type: "due"}, At: time.Now()})
		return awaitDue(ctx, stream, err)
	},
	func(ctx context.Context, h client.Handle, n int64) error {
		name := fmt.Sprint("alarm", n)
		_, err := h.Invoke(ctx, "o.set", 1, name)
		return awaitDue(ctx, h.Stream(name), err)
	},
	func(ctx context.Context, h client.Handle, _ int64) error {
		id, err := h.Runs().Start(ctx, client.Script{Code: "() => 1"})
		if err != nil {
			return err
		}
		run, err := h.Runs().Wait(ctx, id)
		if run.GetError() != "" {
			return errs.Parse(run.GetError())
		}
		return err
	},
}

// awaitDue waits for a stream's event, unless asking for it has failed.
func awaitDue(ctx context.Context, stream *client.Stream, err error) error {
	if err == nil {
		_, err = stream.WaitFor(ctx, client.Selector{Types: []string{"due"}})
	}
	return err
}

func (o *overload) connect(token string) *client.Client {
	c := must(client.Connect(o.stage.ctx, o.itx.Gateway(0).GRPC, token))
	o.stage.later(c.Close)
	return c
}

// tenant returns the confined token of a new context in a project, which has run a script.
func (o *overload) tenant(project client.Handle, name, script string) string {
	ctx := o.stage.ctx
	token := must(project.CreateToken(ctx, client.TokenOptions{Context: must(project.Extend(ctx, client.Child{Name: name})).Ref()})).Text
	if script != "" {
		must(o.connect(token).Self().Run(ctx, client.Script{Code: "async (itx) => { " + script + " }", Timeout: time.Minute}))
	}
	return token
}

func (o *overload) measure() string {
	ctx := o.stage.ctx
	o.itx = o.stage.itx(topology.Single, "--memory", "1024")
	admin := o.connect(o.itx.AdminToken)
	project, ring := admin.Context(ident.DefaultSlug), providing(`await itx.streams.get(this.note).append({ type: "due" });`)
	loud := []string{o.tenant(project, "loud", o.prepare)}
	for i := range o.projects {
		loud = append(loud, o.tenant(must(admin.CreateProject(ctx, fmt.Sprint("loud", i))), "loud", o.prepare))
	}
	quiet := []string{o.tenant(project, "neighbour", ring), o.tenant(must(admin.CreateProject(ctx, "quiet")), "neighbour", ring)}

	if o.restart {
		o.watch(loud, quiet, func() {})
		check(o.itx.Gateway(0).Kill())
		check(o.itx.Gateway(0).Start(ctx))
		loud = nil
	}
	var deleted string
	o.watch(loud, quiet, func() {
		owner, began := o.connect(o.itx.AdminToken).Context(ident.DefaultSlug), time.Now()
		_, err := owner.Run(ctx, client.Script{Code: "() => 1"})
		err = cmp.Or(err, owner.DeleteContext(ctx, "loud"))
		if deleted = fmt.Sprintf("%.1f s", time.Since(began).Seconds()); err != nil {
			deleted = err.Error()
		}
	})
	var figures []string
	for _, times := range o.times {
		figures = append(figures, fmt.Sprintf("%.0f, %.0f", median(times), slices.Max(times)))
	}
	return fmt.Sprintf("| %s | %d | %d | %s | %d | %s | %.0f MiB |", o.name, o.done.Load(), o.shed.Load(), strings.Join(figures, " | "), o.failed.Load(), deleted, o.memory)
}

// watch has the loud tokens flood and the quiet ones probe for floodTime, and for as long as last then takes.
func (o *overload) watch(loud, quiet []string, last func()) {
	flooding, stop := context.WithCancel(o.stage.ctx)
	var all sync.WaitGroup
	var tenants []client.Handle
	for _, token := range slices.Repeat(loud, o.connections) {
		tenants = append(tenants, o.connect(token).Self())
	}
	for _, token := range quiet {
		neighbour := o.connect(token).Self()
		for i := range probes {
			all.Go(func() { o.probe(flooding, neighbour, i) })
		}
	}
	measuring, measured := context.WithTimeout(flooding, floodTime)
	defer measured()
	for caller := 0; caller < o.callers && tenants != nil; caller++ {
		all.Go(func() { o.call(flooding, measuring, tenants[caller%len(tenants)], caller) })
	}
	all.Go(func() {
		for wait.For(flooding, 100*time.Millisecond) == nil {
			o.memory = max(o.memory, memoryOf(o.itx.Gateway(0).PID()))
		}
	})
	<-measuring.Done()
	last()
	stop()
	all.Wait()
}

// call is one caller of the flood. What it has begun when measuring ends goes on until ctx does.
func (o *overload) call(ctx, measuring context.Context, tenant client.Handle, caller int) {
	for n := 0; measuring.Err() == nil; n++ {
		switch err := o.do(ctx, tenant, caller, n); {
		case err == nil:
			o.done.Add(1)
		case errs.Is(err, errs.LimitExceeded):
			o.shed.Add(1)
			_ = wait.For(measuring, time.Second) // The loop looks.
		case !errs.Is(err, errs.Timeout) && measuring.Err() == nil:
			panic(err)
		}
	}
}

// probe makes a neighbour's calls of one kind until ctx ends. One that takes longer than the flood has failed.
func (o *overload) probe(ctx context.Context, neighbour client.Handle, kind int) {
	for wait.For(ctx, 100*time.Millisecond) == nil {
		limited, cancel := context.WithTimeout(o.stage.ctx, floodTime)
		began := time.Now()
		if err := probes[kind](limited, neighbour, began.UnixMicro()); err != nil {
			o.failed.Add(1)
			log.Printf("%s: a neighbour's call failed: %v", o.name, err)
		}
		cancel()
		o.mu.Lock()
		o.times[kind] = append(o.times[kind], time.Since(began).Seconds()*1000)
		o.mu.Unlock()
	}
}

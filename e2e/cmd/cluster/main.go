// Command cluster runs itx as separate services on loopback, on throwaway PostgreSQL and Redis servers,
// until it is interrupted. Arguments after "--" go to each `itx serve`.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/itx/itx/internal/testing/topology"
)

func main() {
	shape := flag.String("shape", string(topology.Cluster), "cluster, for processes of each service, or replicas, for processes with all services")
	replicas := flag.Int("replicas", 2, "the number of processes for each service")
	flag.Parse()
	if err := run(topology.Config{Shape: topology.Shape(*shape), Replicas: max(*replicas, 1), Args: flag.Args()}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(config topology.Config) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if config.Binary, err = topology.Build(ctx); err != nil {
		return err
	}
	d, err := topology.Start(ctx, config)
	if err != nil {
		return err
	}
	for _, p := range d.Processes {
		fmt.Printf("%-11s pid %-8d %s  %s\n", p.Name, p.PID(), p.URL(), p.LogPath())
	}
	fmt.Printf("\nIn another terminal:\n\n  export ITX_URL=%s ITX_TOKEN=%s\n  %s run -e 'async (itx) => itx.describe()'\n\n", d.Gateway(0).URL(), d.AdminToken, d.Binary)
	fmt.Printf("gRPC is at %s. Ctrl-C stops the cluster and removes its data.\n", d.Gateway(0).GRPC)
	<-ctx.Done()
	return d.Stop()
}

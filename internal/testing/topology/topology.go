// Package topology runs the itx binary on loopback, as one process or as a cluster on real PostgreSQL and
// Redis, for tests, benchmarks and the local cluster. What it starts ends with the process that started it.
package topology

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/itx/itx/internal/testing/testenv"
)

// A Shape is a way to spread the services over processes.
type Shape string

// The shapes.
const (
	// Single is one process on a data folder.
	Single Shape = "single"
	// Cluster has processes of their own for each service.
	Cluster Shape = "cluster"
	// Replicas has processes that each run all services.
	Replicas Shape = "replicas"
)

var services = []string{"streams", "registry", "egress", "agents", "gateway"}

// Config describes a deployment.
type Config struct {
	// Binary is the path of itx.
	Binary string
	Shape  Shape
	// Replicas is the number of processes for each service, in the shapes that have several. The default is 2.
	Replicas int
	// Args and Env are added to those of every process.
	Args, Env []string
	// TLS is how clients reach the processes, if Args make them serve TLS.
	TLS *tls.Config
}

// A Deployment is a running itx. Its keys are new, and its data goes when it stops.
type Deployment struct {
	Config
	AdminToken, ClusterToken, MasterKey string
	// Dir has the logs, and the data folder of the shape Single.
	Dir       string
	Processes []*Process
	// These are unset in the shape Single.
	Postgres *testenv.Postgres
	Redis    *testenv.Redis
	StoreURL string

	ports []*testenv.Port
}

// Start starts a deployment and waits until all its processes are ready.
func Start(ctx context.Context, config Config) (*Deployment, error) {
	config.Replicas = cmp.Or(config.Replicas, 2)
	key := make([]byte, 32)
	_, _ = rand.Read(key) // It never fails.
	d := &Deployment{Config: config, AdminToken: rand.Text() + rand.Text(), ClusterToken: rand.Text() + rand.Text(), MasterKey: base64.StdEncoding.EncodeToString(key)}
	var err error
	if d.Dir, err = os.MkdirTemp("", "itx-"+string(config.Shape)+"-"); err != nil {
		return nil, err
	}
	if err := d.start(ctx); err != nil {
		return nil, errors.Join(err, d.Stop())
	}
	return d, nil
}

func (d *Deployment) start(ctx context.Context) error {
	if err := d.plan(); err != nil {
		return err
	}
	if d.Shape != Single {
		if err := d.startStores(ctx); err != nil {
			return err
		}
	}
	starts, ctx := errgroup.WithContext(ctx)
	for _, p := range d.Processes {
		d.configure(p)
		starts.Go(func() error { return p.Start(ctx) })
	}
	return starts.Wait()
}

// plan names the processes, and reserves their ports.
func (d *Deployment) plan() error {
	add := func(name string, services ...string) {
		d.Processes = append(d.Processes, &Process{Name: name, Services: services, deployment: d})
	}
	switch d.Shape {
	case Single:
		add("itx", services...)
	case Replicas:
		for i := range d.Replicas {
			add(fmt.Sprintf("itx-%d", i), services...)
		}
	case Cluster:
		for _, service := range services {
			for i := range d.Replicas {
				add(fmt.Sprintf("%s-%d", service, i), service)
			}
		}
	default:
		return fmt.Errorf("there is no shape %q; use %s, %s or %s", d.Shape, Single, Cluster, Replicas)
	}
	for _, p := range d.Processes {
		for _, address := range []*string{&p.HTTP, &p.GRPC, &p.Cluster} {
			port, err := testenv.ReservePort()
			if err != nil {
				return err
			}
			*address, d.ports = port.Addr(), append(d.ports, port)
		}
	}
	return nil
}

func (d *Deployment) startStores(ctx context.Context) (err error) {
	if d.Postgres, err = testenv.StartPostgres(ctx); err != nil {
		return err
	}
	if d.StoreURL, err = d.Postgres.NewDatabase(ctx); err != nil {
		return err
	}
	d.Redis, err = testenv.StartRedis(ctx)
	return err
}

// configure gives a process only the stores and keys that its services need.
func (d *Deployment) configure(p *Process) {
	p.Args = []string{"serve", "--http", p.HTTP, "--grpc", p.GRPC}
	p.Env = append(Environ(), "ITX_DATA="+filepath.Join(d.Dir, p.Name))
	if p.Runs("registry") {
		p.Env = append(p.Env, "ITX_ADMIN_TOKEN="+d.AdminToken)
	}
	if p.Runs("egress") {
		p.Env = append(p.Env, "ITX_MASTER_KEY="+d.MasterKey)
	}
	if d.Shape != Single {
		p.Env = append(p.Env, "ITX_CLUSTER_TOKEN="+d.ClusterToken, "ITX_APPS_URL="+strings.Replace(d.Gateway(0).URL(), "127.0.0.1", "*.localhost", 1))
		if d.Shape == Cluster && (p.Runs("agents") || p.Runs("egress")) {
			p.Env = append(p.Env, "ITX_PUBLIC_URL="+d.Gateway(0).URL())
		}
		if p.Runs("registry") {
			p.Args = append(p.Args, "--redis", d.Redis.URL())
		}
		if !slices.Equal(p.Services, []string{"gateway"}) {
			p.Args = append(p.Args, "--store", d.StoreURL, "--cluster", p.Cluster, "--advertise", p.Cluster)
		}
	}
	if d.Shape == Cluster {
		p.Args = append(p.Args, "--services", strings.Join(p.Services, ","))
		for _, peer := range d.Processes {
			if service := peer.Services[0]; service != "gateway" && !p.Runs(service) {
				p.Args = append(p.Args, "--peer", service+"="+peer.Cluster)
			}
		}
	}
	p.Args, p.Env = append(p.Args, d.Args...), append(p.Env, d.Env...)
}

// Environ returns this process's environment without itx's own variables.
func Environ() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "ITX_") })
}

// Running returns the processes that run a service, whether they are up or not.
func (d *Deployment) Running(service string) []*Process {
	return slices.DeleteFunc(slices.Clone(d.Processes), func(p *Process) bool { return !p.Runs(service) })
}

// Gateway returns the i-th process that users can call. The index wraps around, so any i is valid in any shape.
func (d *Deployment) Gateway(i int) *Process {
	gateways := d.Running("gateway")
	return gateways[i%len(gateways)]
}

// Data returns the data folder of the shape Single.
func (d *Deployment) Data() string { return filepath.Join(d.Dir, d.Processes[0].Name) }

// Stop kills all that the deployment started, and removes its data.
func (d *Deployment) Stop() (err error) {
	for _, p := range d.Processes {
		err = errors.Join(err, p.Kill())
	}
	if d.Postgres != nil {
		err = errors.Join(err, d.Postgres.Stop())
	}
	if d.Redis != nil {
		err = errors.Join(err, d.Redis.Stop())
	}
	for _, port := range d.ports {
		port.Release()
	}
	return errors.Join(err, os.RemoveAll(d.Dir))
}

package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"

	"github.com/itx/itx/gateway/console"
	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/store/pebble"
	"github.com/itx/itx/internal/server/datadir"
	"github.com/itx/itx/services/egress"
)

// The names of the services.
const (
	Registry = "registry"
	Streams  = "streams"
	Egress   = "egress"
	Agents   = "agents"
	Gateway  = "gateway"
)

// AllServices returns the names that [Config.Services] may have.
func AllServices() []string { return []string{Registry, Streams, Egress, Agents, Gateway} }

// backends are the services that hold shards. Each service calls the others, and can do without agents.
var backends = []string{Streams, Registry, Egress, Agents}

// Config describes one process, with a field for each flag of `itx serve`. Its errors name the flags.
type Config struct {
	// Data is the folder that has the store and the keys of one machine. It is nil in a cluster.
	Data *datadir.Claim
	// HTTP and GRPC are the addresses for users. Without HTTP, only gRPC is served.
	HTTP, GRPC string
	// PublicURL is where browsers and other servers reach the HTTP port.
	PublicURL string
	// OIDC is the provider through which people sign in, if it has an issuer.
	OIDC console.OIDC
	// AppsURL is the pattern of the origins that serve exposed capabilities. By default they are *.localhost.
	AppsURL string
	// Cluster is the address for the other processes. Without it, they share GRPC.
	Cluster string
	// Advertise is where the other replicas reach this one. By default it is where it listens for them.
	Advertise string
	// Store and Redis are URLs.
	Store, Redis string
	Services     []string
	// Peers are the services that run elsewhere, each as "SERVICE=GRPC_TARGET".
	Peers []string
	// EgressAllow are the ranges that egress may reach though they are not public, each as "[PROJECT=]CIDR".
	EgressAllow []string
	// AI is nil in a process that lasts for one client command.
	AI *AI
	// LostMasterKeys are the ids of the master keys that the store names and the server is to start without.
	LostMasterKeys []string
	Limits         Limits
	TLS            TLSFiles
	Version        string
	Log            *slog.Logger
}

// Limits bound what projects may use. Zero means the default.
type Limits struct {
	// MaxRate is how many requests of one project the process takes in a second.
	MaxRate int
	// DiskReserve is the free space, in MiB, below which a data folder takes no more.
	DiskReserve int
	// ProjectQuota is how many MiB a project may store.
	ProjectQuota int
	// Memory is how many MiB the process and its sandboxes may use.
	Memory int
}

// TLSFiles are the paths of PEM files. Cert and Key make every port serve TLS. CA has the roots by which peers are trusted.
type TLSFiles struct{ Cert, Key, CA string }

// OneMachine reports whether the process keeps its data in a folder, and so needs [Config.Data].
func (c *Config) OneMachine() bool { return c.Store == "" && slices.ContainsFunc(backends, c.runs) }

func (c *Config) runs(service string) bool { return slices.Contains(c.Services, service) }

// Check returns an error unless the fields agree with one another.
func (c *Config) Check() error {
	if len(c.Services) == 0 {
		return errors.New("--services names no service")
	}
	for _, service := range c.Services {
		if !slices.Contains(AllServices(), service) {
			return fmt.Errorf("--services: there is no service %q; the services are %s", service, strings.Join(AllServices(), ", "))
		}
	}
	targets, badPeer := c.targets()
	_, badRange := c.allowances()
	_, badAI := c.ai().declared()
	switch err := cmp.Or(c.OIDC.Check(), badPeer, badRange, badAI); {
	case err != nil:
		return err
	case min(c.Limits.MaxRate, c.Limits.DiskReserve, c.Limits.ProjectQuota) < 0:
		return errors.New("--max-rate, --disk-reserve and --project-quota cannot be negative")
	case c.Limits.Memory != 0 && (c.Limits.Memory < budget.Min>>20 || c.Limits.Memory > math.MaxInt32):
		return fmt.Errorf("--memory is in MiB, and must be at least %d", budget.Min>>20)
	case (c.TLS.Cert == "") != (c.TLS.Key == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case c.OneMachine():
		return c.checkOneMachine()
	case c.runs(Registry) && c.Redis == "":
		return errors.New("the registry on a SQL store needs --redis redis://HOST:PORT, through which replicas find live sessions")
	}
	for _, service := range backends {
		if !c.runs(service) && targets[service] == nil && service != Agents {
			return fmt.Errorf("this process does not run %s; say where it is with --peer %[1]s=HOST:PORT", service)
		}
	}
	return nil
}

func (c *Config) checkOneMachine() error {
	for _, service := range append([]string{Gateway}, backends...) {
		if !c.runs(service) && service != Agents {
			return fmt.Errorf("--services leaves out %s, and separate services need --store postgres://…", service)
		}
	}
	if c.Redis != "" || c.Advertise != "" || len(c.Peers) > 0 {
		return errors.New("--redis, --peer and --advertise are for a cluster, which needs --store postgres://…")
	}
	return nil
}

// clusterQuota is a project's quota in a database, whose room itx cannot see.
const clusterQuota = 100 << 30

// quota returns how many bytes a project may store.
func (c *Config) quota() (int64, error) {
	switch {
	case c.Limits.ProjectQuota > 0:
		return min(int64(c.Limits.ProjectQuota), math.MaxInt64>>21) << 20, nil
	case c.Data == nil:
		return clusterQuota, nil
	}
	_, disk, err := pebble.Room(string(c.Data.Dir))
	return int64(disk / 2), err //nolint:gosec // Half of a uint64 fits.
}

// targets returns the gRPC targets of each service that runs elsewhere.
func (c *Config) targets() (map[string][]string, error) {
	targets := map[string][]string{}
	for _, peer := range c.Peers {
		service, target, _ := strings.Cut(strings.TrimSpace(peer), "=")
		if target == "" || service == Gateway || !slices.Contains(AllServices(), service) {
			return nil, fmt.Errorf("--peer %q must be SERVICE=GRPC_TARGET, such as streams=10.0.0.5:7412, for registry, streams, egress or agents", peer)
		}
		if strings.HasPrefix(target, "http://") || strings.HasPrefix(target, "https://") {
			return nil, fmt.Errorf("--peer %q has a URL; write HOST:PORT or dns:///HOST:PORT", peer)
		}
		if !c.runs(service) {
			targets[service] = append(targets[service], target)
		}
	}
	for service, list := range targets {
		if len(list) > 1 && slices.ContainsFunc(list, func(target string) bool { return strings.Contains(target, "/") }) {
			return nil, fmt.Errorf("--peer names %s more than once, so each target must be a plain HOST:PORT", service)
		}
	}
	return targets, nil
}

func (c *Config) allowances() (allow []egress.Allowance, err error) {
	for _, text := range c.EgressAllow {
		allowance, err := egress.ParseAllowance(text)
		if err != nil {
			return nil, fmt.Errorf("--egress-allow: %w", err)
		}
		allow = append(allow, allowance)
	}
	return allow, nil
}

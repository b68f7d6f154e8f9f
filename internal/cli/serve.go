package cli

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/itx/itx/internal/cluster/store/pebble"
	"github.com/itx/itx/internal/server"
	"github.com/itx/itx/internal/server/datadir"
	"github.com/itx/itx/internal/server/telemetry"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/admission"
)

// briefWait is how long to wait for a data folder whose owner is likely to end soon.
const briefWait = 2 * time.Second

func serveCommand(a *app) *cobra.Command {
	config := server.Config{AI: server.DefaultAI()}
	var logLevel, logFormat string
	var noSignInLink bool
	cmd := command("serve", "Serve gRPC and REST")
	cmd.Long = `Serve gRPC and REST: every service on a data folder, or with --store, a replica of a cluster.

Keys come from ITX_ADMIN_TOKEN, ITX_MASTER_KEY, ITX_OLD_MASTER_KEYS, ITX_CLUSTER_TOKEN, ITX_AI_API_KEY and
ITX_OIDC_CLIENT_SECRET, or from the files that those names with _FILE give. On a data folder, the first start makes the first two.`
	cmd.Example = "  itx serve\n  itx serve --store postgres://itx@db/itx --redis redis://cache:6379"
	flags := cmd.Flags()
	flags.StringVar(&config.HTTP, "http", fmt.Sprint("127.0.0.1:", server.DefaultHTTPPort), "the `address` for REST, health and metrics, which also answers gRPC; port 0 takes a free one")
	flags.StringVar(&config.GRPC, "grpc", "127.0.0.1:7411", "the `address` for gRPC")
	flags.StringVar(&config.PublicURL, "public-url", "", "the `URL` at which browsers and other servers reach --http")
	flags.StringVar(&config.AppsURL, "apps-url", "", "the `pattern` of the origins that serve exposed capabilities, such as https://*.apps.example.com; by default *.localhost")
	flags.StringVar(&config.Store, "store", "", "the postgres:// `URL` of a cluster's PostgreSQL or CockroachDB")
	flags.StringVar(&config.Redis, "redis", "", "the redis:// `URL` of a cluster's routing table")
	flags.StringSliceVar(&config.Services, "services", server.AllServices(), "the `names` of the services to run")
	flags.StringSliceVar(&config.Peers, "peer", nil, "where a service runs, as `SERVICE=GRPC_TARGET`; repeat it for each")
	flags.StringVar(&config.Cluster, "cluster", "", "an `address` for the calls of other services, in place of sharing --grpc")
	flags.StringVar(&config.Advertise, "advertise", "", "the `address` at which other replicas reach this one")
	flags.IntVar(&config.Limits.MaxRate, "max-rate", admission.DefaultRate, "the most `requests` of one project that this process takes in a second")
	flags.IntVar(&config.Limits.DiskReserve, "disk-reserve", pebble.DefaultReserve>>20, "the free `MiB` below which the data folder takes nothing new")
	flags.IntVar(&config.Limits.ProjectQuota, "project-quota", 0, "the `MiB` that a project may store (default: half of the data folder's disk, or 100 GiB in a cluster)")
	flags.IntVar(&config.Limits.Memory, "memory", 0, "the `MiB` that the process and its sandboxes may use (default: four fifths of the cgroup's limit, or half of the machine)")
	flags.StringVar(&config.TLS.Cert, "tls-cert", "", "a PEM `file` with the certificate that every port serves")
	flags.StringVar(&config.TLS.Key, "tls-key", "", "a PEM `file` with its key")
	flags.StringSliceVar(&config.LostMasterKeys, "lost-master-key", nil, "the `id` of a master key to start without; its secrets must be set again")
	flags.StringVar(&config.OIDC.Issuer, "oidc-issuer", "", "the `URL` of the OpenID Connect provider through which people sign in")
	flags.StringVar(&config.OIDC.ClientID, "oidc-client-id", "", "the `id` by which that provider knows this server")
	flags.BoolVar(&noSignInLink, "no-sign-in-link", false, "print no link to the console, as where others can read the output")
	flags.StringVar(&logLevel, "log-level", "info", "the least `level` to log: debug, info, warn or error")
	flags.StringVar(&logFormat, "log-format", "text", "the `format` of the log: text or json")
	flags.StringVar(&config.AI.Provider, "ai-provider", "", "the `kind` of model provider: anthropic, openai (or any compatible server), openai-responses, or scripted")
	flags.StringVar(&config.AI.BaseURL, "ai-base-url", "", "the provider's `URL`, if it is not the usual one")
	flags.StringVar(&config.AI.Model, "ai-model", "", "the `name` of the model that is used unless another is asked for")
	flags.StringSliceVar(&config.AI.Bindings, "ai-binding", nil, "another provider, as `NAME=PROVIDER:MODEL[@BASE_URL]`, with its key in ITX_AI_NAME_API_KEY")
	flags.StringSliceVar(&config.AI.Prices, "ai-price", nil, "a model's dollars for a million tokens, as `MODEL=INPUT/OUTPUT[/CACHE_READ[/CACHE_WRITE]]`")
	flags.StringSliceVar(&config.AI.Listed, "ai-allow-model", nil, "the `name` of a model that confined code may ask for, beside each provider's own")
	flags.Int64Var(&config.AI.DefaultBudget, "ai-default-budget", config.AI.DefaultBudget, "how `many` tokens a confined root may use in 24 hours, unless it is given a budget")
	flags.Int32Var(&config.AI.ContextTokens, "ai-context-tokens", config.AI.ContextTokens, "how `many` tokens the models' windows hold")
	flags.DurationVar(&config.AI.IdleTimeout, "ai-idle-timeout", config.AI.IdleTimeout, "how long a model's stream may be silent")
	flags.DurationVar(&config.AI.Timeout, "ai-timeout", config.AI.Timeout, "how long one model request may take")
	withVariables(flags)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if config.Log, err = telemetry.NewLog(a.io.Err, logLevel, logFormat); err != nil {
			return err
		}
		if config.OIDC.ClientSecret, err = (server.Key{Variable: "ITX_OIDC_CLIENT_SECRET"}).Read(""); err != nil {
			return err
		}
		for i, service := range config.Services {
			config.Services[i] = strings.TrimSpace(service)
		}
		config.EgressAllow, config.TLS.CA, config.Version = a.egressAllow, a.tlsCA, version()
		// The link gives admin access, and a replica's output usually goes to a shared log.
		return serve(cmd.Context(), a, config, !noSignInLink && (config.OneMachine() || a.io.Terminal))
	}
	return cmd
}

// heapFloor is allocated and never touched, so it takes no memory itself. A server's live heap is small, and
// without it the collector, which runs each time that doubles, would run dozens of times a second under load.
// That costs the benchmark's append-many row 26% of its rate. A higher GOGC would also multiply large heaps.
const heapFloor = 48 << 20

func serve(ctx context.Context, a *app, config server.Config, signInLink bool) (err error) {
	if err := config.Check(); err != nil {
		return err
	}
	if config.OneMachine() {
		if config.Data, err = claimForServer(ctx, a); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, config.Data.Release()) }()
	}
	defer runtime.KeepAlive(make([]byte, heapFloor))
	s, err := server.Start(ctx, config)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	if signInLink {
		go offerConsole(ctx, a, s, config.Log)
	}
	select {
	case <-ctx.Done():
	case err = <-s.Failed():
	}
	config.Log.Info("stopping")
	return errors.Join(err, a.stop(s))
}

// claimWait is how long a server waits for a command that got the data folder first, as after `itx serve &`.
const claimWait = 10 * time.Second

func claimForServer(ctx context.Context, a *app) (*datadir.Claim, error) {
	for giveUp := time.Now().Add(claimWait); ; {
		claim, err := a.data.Claim(datadir.Owner{Command: "itx serve"})
		busy, ok := errors.AsType[*datadir.BusyError](err)
		if !ok || busy.Owner.GRPC != "" && !busy.Owner.Brief || time.Now().After(giveUp) || wait.For(ctx, datadir.PollEvery) != nil {
			return claim, err
		}
	}
}

// stop drains a server. A second interrupt makes it stop waiting for calls.
func (a *app) stop(s *server.Server) error {
	ctx, hurry := context.WithCancel(context.Background())
	defer hurry()
	go func() {
		select {
		case <-a.interrupts:
			hurry()
		case <-ctx.Done():
		}
	}()
	return s.Stop(ctx)
}

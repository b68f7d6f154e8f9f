package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/login"
	"github.com/itx/itx/internal/server"
	"github.com/itx/itx/internal/server/datadir"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wait"
)

var userToken = server.Key{Variable: "ITX_TOKEN"}

// startWait is how long to wait for the owner of a data folder that is starting or stopping.
const startWait = 30 * time.Second

// A session is what a client command works with.
type session struct {
	*client.Client
	// here is the context that --context names.
	here     client.Handle
	registry registryv1.RegistryServiceClient
	egress   egressv1.EgressServiceClient
	agents   agentsv1.AgentsServiceClient
}

// An action is the body of a client command.
type action func(ctx context.Context, s session, args []string) error

// oneShot returns the RunE of a client command that ends by itself.
func (a *app) oneShot(act action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error { return a.connected(cmd, args, true, act) }
}

// untilInterrupted returns the RunE of a client command that runs until Ctrl-C, which is then no error.
func (a *app) untilInterrupted(act action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return a.connected(cmd, args, false, func(ctx context.Context, s session, args []string) error {
			if err := act(ctx, s, args); !errors.Is(context.Cause(ctx), errInterrupted) {
				return err
			}
			return nil
		})
	}
}

// connected runs act with a session. brief says that the command ends soon, so others may wait for the data folder.
func (a *app) connected(cmd *cobra.Command, args []string, brief bool, act action) error {
	use := func(ctx context.Context, address, token string, config *tls.Config) error {
		if cmd.Flags().Changed("egress-allow") && !a.hosting {
			a.io.Note("--egress-allow has no effect here, because another process serves this command; give it to `itx serve`")
		}
		c, err := client.Connect(ctx, address, token, client.WithTLS(config))
		if err != nil {
			return err
		}
		s := session{
			Client: c, registry: registryv1.NewRegistryServiceClient(c.Conn()),
			egress: egressv1.NewEgressServiceClient(c.Conn()), agents: agentsv1.NewAgentsServiceClient(c.Conn()),
		}
		if s.here, err = s.find(ctx, a.ref); err == nil {
			err = act(ctx, s, args)
		}
		return errors.Join(err, c.Close())
	}
	if a.url != "" {
		return a.useURL(cmd.Context(), use)
	}
	return a.useFolder(cmd.Context(), datadir.Owner{Command: cmd.CommandPath(), Guests: true, Brief: brief}, use)
}

// A runner connects to a server and runs the command against it. config is nil for the default.
type runner func(ctx context.Context, address, token string, config *tls.Config) error

// readUserToken returns ITX_TOKEN, or "" if it is not set. One that is set and empty is most likely what is left of a
// command that failed, and must not fall back to a token with more access.
func readUserToken() (string, error) {
	token, err := userToken.Read("")
	for _, name := range []string{userToken.Variable, userToken.Variable + "_FILE"} {
		if _, set := os.LookupEnv(name); set && token == "" && err == nil {
			err = client.Unauthenticated.Errorf("%s is set, but gives an empty token; set it to one, or unset it", name)
		}
	}
	return token, err
}

// useURL authenticates with ITX_TOKEN, or else what `itx login` saved. The data folder's admin token must never go to a remote server.
func (a *app) useURL(ctx context.Context, use runner) error {
	token, err := readUserToken()
	if err == nil && token == "" {
		var saved login.Credential
		saved, err = login.Saved(a.url)
		token = saved.Token
	}
	if err != nil {
		return err
	}
	if token == "" {
		return client.Unauthenticated.Errorf("set ITX_TOKEN to a token for %s, or sign in with `itx login`; `itx tokens create` makes a token", a.url)
	}
	config, err := a.clientTLS(a.url)
	if err != nil {
		return err
	}
	return use(ctx, a.url, token, config)
}

// clientTLS returns the configuration for the server at an address, or nil for the default.
func (a *app) clientTLS(address string) (*tls.Config, error) {
	if a.tlsCA == "" || strings.HasPrefix(address, "http://") {
		return nil, nil
	}
	return server.ClientTLS(a.tlsCA)
}

// useFolder connects to the process that has the data folder open. If none has, this process serves it.
func (a *app) useFolder(ctx context.Context, self datadir.Owner, use runner) error {
	for began := time.Now(); ; {
		claim, err := a.data.Claim(self)
		if err == nil {
			return errors.Join(a.host(ctx, claim, use), claim.Release())
		}
		busy, ok := errors.AsType[*datadir.BusyError](err)
		switch {
		case !ok:
			return err
		case busy.Owner.GRPC == "":
			if time.Since(began) > startWait {
				return err
			}
		case !busy.Owner.Guests:
			return useOwner(ctx, a.data, busy.Owner, use)
		case !busy.Owner.Brief || time.Since(began) > briefWait:
			if visited, err := visit(ctx, a.data, busy.Owner, use); visited || err != nil {
				return err
			}
		}
		if err := wait.For(ctx, datadir.PollEvery); err != nil {
			return err
		}
	}
}

func useOwner(ctx context.Context, dir datadir.Dir, owner datadir.Owner, use runner) error {
	token, err := readUserToken()
	if err == nil && token == "" {
		token, err = server.AdminToken.Read(dir)
	}
	if err != nil {
		return err
	}
	if token == "" {
		return client.Unauthenticated.Errorf("the server on %s keeps no token there; set ITX_TOKEN", dir)
	}
	var config *tls.Config
	if owner.Certificate != "" {
		if config, err = trustOnly(owner.Certificate); err != nil {
			return err
		}
	}
	return use(ctx, owner.GRPC, token, config)
}

// trustOnly returns a configuration that accepts the certificate in a file, at whatever address.
func trustOnly(path string) (*tls.Config, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("reading the server's certificate: %w", err)
	}
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		leaf, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			continue // The key may be in the same file.
		}
		config := &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}
		config.RootCAs.AddCert(leaf)
		if len(leaf.DNSNames) > 0 {
			config.ServerName = strings.Replace(leaf.DNSNames[0], "*", "itx", 1)
		} else if len(leaf.IPAddresses) > 0 {
			config.ServerName = leaf.IPAddresses[0].String()
		}
		return config, nil
	}
	return nil, fmt.Errorf("%s has no certificate in PEM", path)
}

// visit connects to another client command that is serving the folder, which then waits for this one before it
// exits. visited is false if that command is already exiting.
func visit(ctx context.Context, dir datadir.Dir, owner datadir.Owner, use runner) (visited bool, err error) {
	leave, err := dir.Visit(ctx)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, leave()) }()
	if dir.Owner() != owner {
		return false, nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	gone := client.Unavailable.Errorf("`%s`, which had the data folder open, was stopped; run `itx serve` for commands to share", owner.Command)
	go func() {
		for wait.For(ctx, 10*datadir.PollEvery) == nil {
			if dir.Owner() != owner {
				cancel(gone)
			}
		}
	}()
	if err = useOwner(ctx, dir, owner, use); err != nil && errors.Is(context.Cause(ctx), gone) {
		err = gone
	}
	return true, err
}

// host runs the services in this process for the length of the command, and of those that join it.
func (a *app) host(ctx context.Context, claim *datadir.Claim, use runner) error {
	s, err := server.Start(ctx, server.Config{
		Data: claim, GRPC: "127.0.0.1:0", Services: server.AllServices(), EgressAllow: a.egressAllow, Version: version(),
		Log: a.warnings(),
	})
	if err != nil {
		return err
	}
	a.hosting = true
	err = useOwner(ctx, claim.Dir, datadir.Owner{GRPC: s.GRPC()}, use)
	notice := time.AfterFunc(briefWait, func() { a.io.Note("waiting for the other commands that are using %s", claim.Dir) })
	_ = claim.AwaitGuests(ctx) // After an interrupt, the other commands report that this one stopped.
	notice.Stop()
	return errors.Join(err, a.stop(s))
}

// warnings returns the log of a client command.
func (a *app) warnings() *slog.Logger {
	return slog.New(slog.NewTextHandler(a.io.Err, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

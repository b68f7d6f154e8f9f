package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// A ShutdownMode is a way to stop PostgreSQL.
type ShutdownMode syscall.Signal

const (
	// Fast ends the sessions and writes a checkpoint.
	Fast = ShutdownMode(syscall.SIGINT)
	// Immediate is a crash: the next start recovers from the log.
	Immediate = ShutdownMode(syscall.SIGQUIT)
)

// Postgres is a PostgreSQL server with the default durability.
type Postgres struct {
	server
	password  string
	databases atomic.Int64
}

// Dir returns the folder that has all of the server's files.
func (p *Postgres) Dir() string { return p.dir }

// StartPostgres makes a database cluster in a temporary folder and starts its server.
func StartPostgres(ctx context.Context) (*Postgres, error) {
	initdb, err := find("initdb")
	if err != nil {
		return nil, err
	}
	// The server must be of initdb's version, so it comes from the same folder.
	if initdb, err = filepath.EvalSymlinks(initdb); err != nil {
		return nil, err
	}
	p := &Postgres{password: rand.Text()}
	p.server = server{program: filepath.Join(filepath.Dir(initdb), "postgres"), args: p.arguments, ready: p.ping, abort: syscall.Signal(Immediate)}
	if p.user, err = unprivileged(); err != nil {
		return nil, err
	}
	if err := p.create(ctx, func() error { return p.initialize(ctx, initdb) }); err != nil {
		return nil, err
	}
	return p, nil
}

// NewDatabase makes an empty database and returns its URL. It is safe for concurrent use.
func (p *Postgres) NewDatabase(ctx context.Context) (string, error) {
	name := fmt.Sprintf("itx_%d", p.databases.Add(1))
	if err := p.exec(ctx, "CREATE DATABASE "+name); err != nil {
		return "", fmt.Errorf("making a database: %w", err)
	}
	return p.url(name), nil
}

// Shutdown ends the server's process and keeps its data for Start.
func (p *Postgres) Shutdown(mode ShutdownMode) error { return p.halt(syscall.Signal(mode)) }

// Restart is Shutdown and then Start.
func (p *Postgres) Restart(ctx context.Context, mode ShutdownMode) error {
	if err := p.Shutdown(mode); err != nil {
		return err
	}
	return p.Start(ctx)
}

func (p *Postgres) initialize(ctx context.Context, initdb string) error {
	passwordFile := filepath.Join(p.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(p.password), 0o600); err != nil {
		return err
	}
	if p.user != nil {
		uid, gid := int(p.user.Uid), int(p.user.Gid)
		if err := errors.Join(os.Chown(p.dir, uid, gid), os.Chown(passwordFile, uid, gid)); err != nil {
			return err
		}
	}
	// --no-sync concerns initdb's own files only.
	output, err := p.command(ctx, initdb, "--pgdata=data", "--username=itx", "--pwfile=password",
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("running %s: %w\n%s", initdb, err, output)
	}
	return nil
}

func (p *Postgres) arguments() []string {
	return []string{
		"-D", "data", "-p", strconv.Itoa(p.port.number),
		"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=",
		"-c", "fsync=on", "-c", "max_connections=300",
	}
}

func (p *Postgres) url(database string) string {
	return fmt.Sprintf("postgres://itx:%s@%s/%s?sslmode=disable", p.password, p.Addr(), database)
}

func (p *Postgres) ping(ctx context.Context) error { return p.exec(ctx, "SELECT 1") }

func (p *Postgres) exec(ctx context.Context, statement string) error {
	conn, err := pgconn.Connect(ctx, p.url("postgres")+"&connect_timeout=5")
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, statement).Close(), conn.Close(ctx))
}

// unprivileged returns the user that runs PostgreSQL, which refuses root: nil for the current one.
func unprivileged() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	account, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL does not run as root: %w", err)
	}
	uid, uidErr := strconv.ParseInt(account.Uid, 10, 64)
	gid, gidErr := strconv.ParseInt(account.Gid, 10, 64)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr) //nolint:gosec // Ids have 32 bits; macOS writes nobody's as -2.
}

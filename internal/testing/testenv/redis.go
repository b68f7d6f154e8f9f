package testenv

import (
	"context"
	"errors"
	"strconv"
	"syscall"

	"github.com/redis/go-redis/v9"
)

// Redis is a Redis server. It keeps nothing across a restart, unless its arguments say otherwise.
type Redis struct {
	server
	extra []string
}

// StartRedis starts a server, with extra arguments such as "--appendonly", "yes", "--appendfsync", "always".
func StartRedis(ctx context.Context, args ...string) (*Redis, error) {
	program, err := find("redis-server")
	if err != nil {
		return nil, err
	}
	r := &Redis{extra: args}
	r.server = server{program: program, args: r.arguments, ready: r.ping, abort: syscall.SIGKILL}
	if err := r.create(ctx, nil); err != nil {
		return nil, err
	}
	return r, nil
}

// URL returns the server's URL.
func (r *Redis) URL() string { return "redis://" + r.Addr() }

// FlushAll removes every key.
func (r *Redis) FlushAll(ctx context.Context) error {
	client := r.client()
	return errors.Join(client.FlushAll(ctx).Err(), client.Close())
}

// Shutdown kills the server's process and keeps its folder for Start.
func (r *Redis) Shutdown() error { return r.halt(r.abort) }

// Restart is Shutdown and then Start.
func (r *Redis) Restart(ctx context.Context) error {
	if err := r.Shutdown(); err != nil {
		return err
	}
	return r.Start(ctx)
}

func (r *Redis) arguments() []string {
	return append([]string{"--bind", "127.0.0.1", "--port", strconv.Itoa(r.port.number), "--dir", r.dir, "--save", ""}, r.extra...)
}

func (r *Redis) client() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: r.Addr(), Protocol: 2, MaxRetries: -1, ContextTimeoutEnabled: true})
}

func (r *Redis) ping(ctx context.Context) error {
	// go-redis would write each refused dial to stderr.
	if err := r.accepts(ctx); err != nil {
		return err
	}
	client := r.client()
	defer client.Close()          //nolint:errcheck // Nothing was written.
	return client.Ping(ctx).Err() // It fails while the data loads.
}

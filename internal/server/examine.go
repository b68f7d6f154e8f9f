package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/itx/itx/internal/cluster/routing/redis"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/pebble"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/sandbox/jail"
	"github.com/itx/itx/internal/server/datadir"
)

// A Finding is the outcome of one check of a set-up.
type Finding struct {
	Check string `json:"check"`
	// Verdict is "ok", "warn" or "fail".
	Verdict string `json:"verdict"`
	Detail  string `json:"detail"`
}

// Found returns the finding of a check that failed with err, or else passed with a detail.
func Found(check string, err error, format string, args ...any) Finding {
	if err != nil {
		return Finding{check, "fail", err.Error()}
	}
	return Finding{check, "ok", fmt.Sprintf(format, args...)}
}

// wantedFiles is the limit on open files that leaves room for many connections.
const wantedFiles = 4096

// ExamineMachine checks that this machine can run scripts.
func ExamineMachine(ctx context.Context, log *slog.Logger) []Finding {
	pool := sandbox.NewPool(sandbox.Config{Logger: log})
	defer pool.Close()
	_, err := pool.NewRun(sandbox.Script{Project: "doctor", Class: sandbox.Confined, Code: "async (): Promise<number> => 1"}, nil).Wait(ctx)
	jailed := Found("sandbox", err, "a script ran in the jail")
	if lacks := jail.Lacks(); err == nil && lacks != "" {
		jailed.Verdict, jailed.Detail = "warn", lacks
	}
	var limit syscall.Rlimit
	err = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	files := Found("open files", err, "the limit is %d", limit.Cur)
	if err == nil && limit.Cur < wantedFiles {
		files.Verdict, files.Detail = "warn", files.Detail+", and each connection takes one; raise it with `ulimit -Hn`"
	}
	return []Finding{jailed, files}
}

// ExamineFolder checks a data folder, and changes nothing. used says that it has a store.
func ExamineFolder(dir datadir.Dir) (findings []Finding, used bool) {
	if _, err := os.Stat(dir.Path(storeFolder)); errors.Is(err, fs.ErrNotExist) {
		return []Finding{Found("data folder", nil, "%s has no data yet; `itx serve` makes it", dir)}, false
	}
	free, _, err := pebble.Room(string(dir))
	if err == nil && free < pebble.DefaultReserve {
		err = fmt.Errorf("%s has only %s free, so writes are refused", dir, humanize.IBytes(free))
	}
	findings = append(findings, Found("data folder", err, "%s has %s free", dir, humanize.IBytes(free)))
	_, _, err = readMasterKeys(dir)
	for _, name := range []string{AdminToken.File, masterKey.File, oldMasterKeys.File} {
		if info, missing := os.Stat(dir.Path(name)); err == nil && missing == nil && info.Mode().Perm()&0o077 != 0 {
			err = fmt.Errorf("other users can read or write %s; run `chmod 600` on it", dir.Path(name))
		}
	}
	return append(findings, Found("keys", err, "the master key is there, and no key's file is open to others")), true
}

// ExamineCluster checks the store and the Redis that a configuration names.
func ExamineCluster(ctx context.Context, config Config) (findings []Finding) {
	if config.Store != "" {
		opened, err := OpenStore(ctx, config)
		if err == nil {
			_, err = store.ReadFormat(ctx, opened)
			err = errors.Join(err, opened.Close())
		}
		findings = append(findings, Found("store", err, "it answers, and this itx reads its format"))
	}
	if config.Redis != "" {
		table, err := redis.Open(ctx, config.Redis, "doctor", config.Log)
		if err == nil {
			err = errors.Join(table.Ping(ctx), table.Close())
		}
		findings = append(findings, Found("redis", err, "it answers"))
	}
	return findings
}

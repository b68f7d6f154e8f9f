package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store/backup"
	"github.com/itx/itx/internal/server"
	"github.com/itx/itx/internal/server/datadir"
)

func backupCommand(a *app) *cobra.Command {
	cmd := command("backup FILE", "Write all data, as of one moment, to a file")
	cmd.Long = `Write all data of a server or a cluster, as of one moment, to a file. It needs the admin's token, and the
server goes on serving. The file has no key: keep the master key too, or the secrets in it cannot be read.`
	cmd.RunE = a.oneShot(func(ctx context.Context, s session, args []string) (err error) {
		if info, err := os.Stat(args[0]); err == nil && info.IsDir() {
			return fmt.Errorf("%s is a folder; name a file, such as %s", args[0], filepath.Join(args[0], "itx.backup"))
		}
		// An earlier backup of that name stays until this one is whole.
		draft, err := os.CreateTemp(filepath.Dir(args[0]), ".itx-backup-")
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", args[0], errors.Unwrap(err)) // The draft's name means nothing to the user.
		}
		defer os.Remove(draft.Name()) //nolint:errcheck // It is gone if all went well.
		size, err := download(ctx, s, draft)
		if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
			err = os.Rename(draft.Name(), args[0])
		}
		return a.finish(err, nil, "wrote %s, %s", args[0], humanize.IBytes(size))
	})
	return cmd
}

func download(ctx context.Context, s session, to io.Writer) (size uint64, err error) {
	parts, err := streamsv1.NewBackupServiceClient(s.Conn()).Backup(ctx, new(streamsv1.BackupRequest))
	for err == nil {
		var part *streamsv1.BackupResponse
		if part, err = parts.Recv(); errors.Is(err, io.EOF) {
			return size, nil
		} else if err == nil {
			_, err = to.Write(part.GetData())
			size += uint64(len(part.GetData()))
		}
	}
	return size, err
}

func restoreCommand(a *app) *cobra.Command {
	var config server.Config
	cmd := command("restore FILE", "Fill a new data folder, or an empty database, from a backup")
	cmd.Long = `Fill a new data folder, or with --store an empty database, from a backup of a server or a cluster.
No server may be using it. Afterwards, start the server with the master key that the backed-up one had.`
	cmd.Example = "  itx restore itx.backup --data /var/lib/itx\n  itx restore itx.backup --store postgres://itx@db/itx"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := restore(cmd.Context(), a, args[0], config)
		return a.finish(err, nil, "restored %s; start the server with the master key that the backed-up one had", args[0])
	}
	cmd.Flags().StringVar(&config.Store, "store", "", "the postgres:// `URL` of a cluster's PostgreSQL or CockroachDB")
	withVariables(cmd.Flags())
	return cmd
}

func restore(ctx context.Context, a *app, path string, config server.Config) (err error) {
	file, err := os.Open(path) //nolint:gosec // The user names it.
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // It is only read.
	if err = backup.Check(file); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	config.Log = a.warnings()
	if config.Store == "" {
		if config.Data, err = a.data.Claim(datadir.Owner{Command: "itx restore"}); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, config.Data.Release()) }()
	}
	opened, err := server.OpenStore(ctx, config)
	if err != nil {
		return err
	}
	return errors.Join(backup.Restore(ctx, file, opened, server.RestoreMark()...), opened.Close())
}

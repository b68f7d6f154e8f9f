package streams

import (
	"bytes"

	"google.golang.org/grpc"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/backup"
	"github.com/itx/itx/internal/wire/auth"
)

type backupServer struct {
	streamsv1.UnsafeBackupServiceServer
	store store.Store
}

func (b backupServer) Backup(_ *streamsv1.BackupRequest, stream grpc.ServerStreamingServer[streamsv1.BackupResponse]) error {
	if err := auth.RequireAdmin(auth.From(stream.Context()).GetGrant(), "a backup, which has every project's data,"); err != nil {
		return err
	}
	return backup.Write(stream.Context(), backupWriter{stream}, b.store)
}

type backupWriter struct {
	stream grpc.ServerStreamingServer[streamsv1.BackupResponse]
}

func (w backupWriter) Write(data []byte) (int, error) {
	return len(data), w.stream.Send(&streamsv1.BackupResponse{Data: bytes.Clone(data)})
}

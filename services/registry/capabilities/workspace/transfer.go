package workspace

import (
	"context"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
)

var errTooLarge error = errs.LimitExceeded.Errorf("the files are over %d MiB when compressed, which is the limit of one clone, pull or push", git.MaxPackBytes>>20)

// A transfer is one clone, pull or push. Each whole MiB that it buffers counts against its project's share until it
// ends, so one that is small, or that waits for its remote, costs nothing.
type transfer struct {
	gate         *fair.Gate
	project      string
	bytes, units int
}

func (w *workspace) newTransfer() *transfer {
	return &transfer{gate: w.remotes.transfers, project: w.journal.Records.Namespace}
}

func (t *transfer) end() {
	if t.units > 0 {
		t.gate.Leave(t.project, t.units)
	}
}

// A buffer collects a pack or a reply, as a part of a transfer.
type buffer struct {
	of   *transfer
	data []byte
}

func (b *buffer) Write(data []byte) (int, error) {
	if len(b.data)+len(data) > git.MaxPackBytes {
		return 0, errTooLarge
	}
	t := b.of
	if more := (t.bytes+len(data))>>20 - t.units; more > 0 {
		if err := t.gate.Enter(context.Background(), t.project, more); err != nil { // The gate never waits.
			return 0, err
		}
		t.units += more
	}
	t.bytes, b.data = t.bytes+len(data), append(b.data, data...)
	return len(data), nil
}

// Package datadir is the data folder of one machine: its lock, the record of the process that holds it, and its files.
package datadir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// A Dir is the path of a data folder.
type Dir string

// Default returns the user's own data folder, or ".itx" for one who has no home.
func Default() Dir {
	if base := os.Getenv("XDG_DATA_HOME"); base != "" {
		return Dir(filepath.Join(base, "itx"))
	}
	if home, err := os.UserHomeDir(); err == nil {
		return Dir(filepath.Join(home, ".local", "share", "itx"))
	}
	return ".itx"
}

// Path returns the path of a file in the folder.
func (d Dir) Path(name string) string { return filepath.Join(string(d), name) }

const (
	lockFile   = "lock"
	ownerFile  = "server.json"
	guestsFile = "guests.lock"
	// PollEvery is how often to look at a lock that another process has.
	PollEvery = 20 * time.Millisecond
)

// An Owner is the process that has a folder.
type Owner struct {
	PID int `json:"pid"`
	// Command is what it runs, such as "itx serve".
	Command string `json:"command"`
	// Guests says that it is a client command, which others may join with [Dir.Visit].
	Guests bool `json:"guests,omitempty"`
	// Brief says that it is likely to end soon.
	Brief bool `json:"brief,omitempty"`
	// URL and GRPC are where it serves. They are empty while it starts or stops.
	URL  string `json:"url,omitempty"`
	GRPC string `json:"grpc,omitempty"`
	// Certificate is the file of its certificate, if it serves TLS.
	Certificate string `json:"certificate,omitempty"`
}

// A BusyError says that another process has the folder. Its Owner is zero if that has not said who it is.
type BusyError struct {
	Dir   Dir
	Owner Owner
}

func (e *BusyError) Error() string {
	who := "another itx"
	if e.Owner.PID != 0 {
		who = fmt.Sprintf("`%s` (pid %d)", e.Owner.Command, e.Owner.PID)
	}
	if e.Owner.URL != "" {
		who += " at " + e.Owner.URL
	}
	return fmt.Sprintf("the data folder %s is in use by %s; stop it, or choose another folder with --data", e.Dir, who)
}

// A Claim is the sole use of a folder. It ends with its process, however that ends.
type Claim struct {
	Dir   Dir
	owner Owner
	lock  *flock.Flock
}

// Claim makes the folder if there is none, and takes it or returns a [*BusyError].
func (d Dir) Claim(owner Owner) (*Claim, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("the data folder cannot be made; choose another with --data: %w", err)
	}
	owner.PID = os.Getpid()
	c := &Claim{Dir: d, owner: owner, lock: flock.New(d.Path(lockFile))}
	taken, err := c.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("the data folder cannot be locked; choose another with --data: %w", err)
	}
	if !taken {
		return nil, &BusyError{Dir: d, Owner: d.Owner()}
	}
	if err := c.Publish("", "", ""); err != nil {
		return nil, errors.Join(err, c.lock.Unlock())
	}
	return c, nil
}

// Owner returns what the folder's last owner said of itself, or zero if it has left or died.
func (d Dir) Owner() Owner {
	var owner Owner
	text, err := os.ReadFile(d.Path(ownerFile))
	if err != nil || json.Unmarshal(text, &owner) != nil || !alive(owner.PID) {
		return Owner{}
	}
	return owner
}

// Publish tells client commands where the owner serves.
func (c *Claim) Publish(url, grpc, certificate string) error {
	c.owner.URL, c.owner.GRPC, c.owner.Certificate = url, grpc, certificate
	text, err := json.Marshal(c.owner)
	if err != nil {
		return err
	}
	return c.Dir.replace(ownerFile, text, false)
}

// Release gives the folder up.
func (c *Claim) Release() error {
	return errors.Join(os.RemoveAll(c.Dir.Path(ownerFile)), c.lock.Unlock())
}

// Visit makes this process a guest of the client command that has the folder, until it calls leave.
// Look at [Dir.Owner] again afterwards: an owner that still serves then will wait for the guest.
func (d Dir) Visit(ctx context.Context) (leave func() error, err error) {
	lock := flock.New(d.Path(guestsFile))
	_, err = lock.TryRLockContext(ctx, PollEvery)
	return lock.Unlock, err
}

// AwaitGuests waits until no guest is left, or ctx ends, and then admits no more.
func (c *Claim) AwaitGuests(ctx context.Context) error {
	lock := flock.New(c.Dir.Path(guestsFile))
	if _, err := lock.TryLockContext(ctx, PollEvery); err != nil {
		return err
	}
	return errors.Join(c.Publish("", "", ""), lock.Unlock())
}

// WriteKey stores a key in a file that only the user can read, and returns once it is on the disk.
func (d Dir) WriteKey(name, key string) error { return d.replace(name, []byte(key+"\n"), true) }

// replace writes a file so that a reader, or a start after a crash, sees all of it or none.
func (d Dir) replace(name string, content []byte, durable bool) error {
	draft := d.Path(name + ".new")
	err := os.WriteFile(draft, content, 0o600)
	if err == nil && durable {
		err = syncPath(draft)
	}
	if err == nil {
		err = os.Rename(draft, d.Path(name))
	}
	if err == nil && durable {
		err = syncPath(string(d))
	}
	return err
}

func syncPath(path string) error {
	f, err := os.Open(path) //nolint:gosec // In the operator's folder.
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// alive reports whether a process exists. An owner that was killed leaves its record until the next replaces it.
func alive(pid int) bool {
	process, err := os.FindProcess(pid)
	return err == nil && !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

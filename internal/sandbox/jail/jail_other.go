//go:build !linux

package jail

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

const descriptorDir = "/dev/fd"

// Self returns the path by which this process starts its own binary again.
func Self() (string, error) { return os.Executable() }

// Attributes returns those of a process that will jail itself. It is out of reach of the terminal's signals.
func Attributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// Lacks returns what the jail cannot do on this system.
func Lacks() string {
	return "off Linux the jail has no seccomp and no Landlock, only rlimits: code that broke out of the JavaScript engine could reach the user's files"
}

// confine has only rlimits to work with: no new descriptors and no new processes.
func confine() error {
	if err := lower(unix.RLIMIT_NOFILE, 0); err != nil {
		return err
	}
	return lower(unix.RLIMIT_NPROC, 0)
}

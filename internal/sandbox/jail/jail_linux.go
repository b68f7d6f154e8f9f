package jail

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/landlock-lsm/go-landlock/landlock"
	landlockcall "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

const descriptorDir = "/proc/self/fd"

// Self returns the path by which this process starts its own binary again, even if the file has been replaced.
func Self() (string, error) { return "/proc/self/exe", nil }

// Attributes returns those of a process that will jail itself. It is out of reach of the terminal's
// signals, and is killed when the thread that started it ends.
func Attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
}

// Lacks returns what the jail cannot do on this system, or "".
func Lacks() string {
	if version, err := landlockcall.LandlockGetABIVersion(); err != nil || version == 0 {
		return "the kernel has no Landlock, so seccomp is the jail's only wall"
	}
	return ""
}

// confine applies two independent restrictions. Landlock is applied as far as the kernel has it; seccomp is required, and
// holds without it.
func confine() error {
	// If the machine runs out of memory, the kernel ends this process and not the server.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // Some containers forbid it.
	if err := landlock.V6.BestEffort().Restrict(); err != nil {
		return fmt.Errorf("applying Landlock: %w", err)
	}
	return filterSyscalls()
}

func filterSyscalls() error {
	info, err := arch.GetInfo("")
	if err != nil {
		return fmt.Errorf("applying seccomp: %w", err)
	}
	// What the Go runtime needs, and the C library's threads in a binary that links it.
	allowed := slices.DeleteFunc([]string{
		"read", "write", "close", "epoll_ctl", "epoll_wait", "epoll_pwait", "epoll_pwait2",
		"munmap", "madvise", "brk", "futex", "sched_yield", "nanosleep", "clock_nanosleep",
		"clock_gettime", "gettimeofday", "getrandom", "getpid", "gettid", "sched_getaffinity",
		"rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall",
		"set_robust_list", "rseq", "exit", "exit_group",
	}, func(name string) bool {
		_, exists := info.SyscallNames[name]
		return !exists
	})
	when := func(name string, argument uint32, operation seccomp.Operation, value uint64) seccomp.NameWithConditions {
		return seccomp.NameWithConditions{
			Name:       name,
			Conditions: seccomp.ArgumentConditions{{Argument: argument, Operation: operation, Value: value}},
		}
	}
	policy := seccomp.Policy{
		DefaultAction: seccomp.ActionErrno,
		Syscalls: []seccomp.SyscallGroup{
			// A filter cannot read clone3's flags. ENOSYS makes the C library fall back to clone.
			{Action: seccomp.ActionErrno | seccomp.Action(unix.ENOSYS), Names: []string{"clone3"}},
			{Action: seccomp.ActionAllow, Names: allowed, NamesWithCondtions: []seccomp.NameWithConditions{
				when("mmap", 2, seccomp.BitsNotSet, unix.PROT_EXEC),
				when("mprotect", 2, seccomp.BitsNotSet, unix.PROT_EXEC),
				when("clone", 0, seccomp.BitsSet, unix.CLONE_THREAD),
				when("tgkill", 0, seccomp.Equal, uint64(os.Getpid())), //nolint:gosec // A pid is positive.
			}},
		},
	}

	runtime.LockOSThread() // no_new_privs must be set on the thread that loads the filter.
	defer runtime.UnlockOSThread()
	filter := seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: policy}
	if err := seccomp.LoadFilter(filter); err != nil {
		return fmt.Errorf("applying seccomp: %w", err)
	}
	return nil
}

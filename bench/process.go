package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// family returns the ids of a process and its children.
func family(pid int) []int {
	pids := []int{pid}
	for _, list := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))) {
		children, _ := os.ReadFile(list) //nolint:gosec // A thread that has ended has none.
		for _, child := range strings.Fields(string(children)) {
			pids = append(pids, must(strconv.Atoi(child)))
		}
	}
	return pids
}

// memoryOf returns the proportional set size of a process and its children, in MiB.
func memoryOf(pid int) (mib float64) {
	for _, pid := range family(pid) {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)) // A process that has ended has none.
		if _, rest, found := strings.Cut(string(text), "Pss:"); found {
			mib += must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
		}
	}
	return mib
}

// cpuOf returns the seconds for which a process and its children have run.
func cpuOf(pid int) (seconds float64) {
	for _, pid := range family(pid) {
		clock := int32(^pid<<3 | 2) //nolint:gosec // What Linux's clock_getcpuclockid returns.
		var used unix.Timespec
		if err := unix.ClockGettime(clock, &used); err == nil {
			seconds += time.Duration(used.Nano()).Seconds()
		}
	}
	return seconds
}

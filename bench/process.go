package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// family returns the folders in /proc of a process and its children.
func family(pid int) []string {
	folders := []string{fmt.Sprint("/proc/", pid)}
	for _, list := range must(filepath.Glob(folders[0] + "/task/*/children")) {
		children, _ := os.ReadFile(list) //nolint:gosec // A thread that has ended has none.
		for _, child := range strings.Fields(string(children)) {
			folders = append(folders, "/proc/"+child)
		}
	}
	return folders
}

// total adds up the number that find picks from a file of each process of a family.
func total(pid int, file string, find func(text string) string) (sum float64) {
	for _, folder := range family(pid) {
		if text, err := os.ReadFile(folder + "/" + file); err == nil && len(text) > 0 { //nolint:gosec // In /proc.
			sum += must(strconv.ParseFloat(find(string(text)), 64))
		}
	}
	return sum
}

// memoryOf returns the proportional set size of a process and its children, in MiB.
func memoryOf(pid int) float64 {
	return total(pid, "smaps_rollup", func(text string) string {
		_, rest, _ := strings.Cut(text, "Pss:")
		return strings.Fields(rest)[0]
	}) / 1024
}

// cpuOf returns the seconds for which a process and its children have run.
func cpuOf(pid int) (seconds float64) {
	const ticksPerSecond = 100
	for _, field := range []int{11, 12} { // utime and stime, counted from the end of the name
		seconds += total(pid, "stat", func(text string) string { return strings.Fields(text[strings.LastIndexByte(text, ')')+1:])[field] })
	}
	return seconds / ticksPerSecond
}

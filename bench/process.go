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

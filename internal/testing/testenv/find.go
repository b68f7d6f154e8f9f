package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// find returns the path of a program: on PATH, among Debian's PostgreSQL programs, or in the
// .tools/services/bin of the working directory or of one above it.
func find(name string) (string, error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name) // The pattern is valid.
	slices.Reverse(debian)
	candidates := append([]string{name}, debian...)
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		candidates = append(candidates, filepath.Join(dir, ".tools", "services", "bin", name))
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed; run tools/install-services.sh", name)
}

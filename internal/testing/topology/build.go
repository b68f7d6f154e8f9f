package topology

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const module = "github.com/itx/itx"

// Root returns the folder of the repository that holds the working directory.
func Root(ctx context.Context) (string, error) {
	output, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("finding the repository: %w\n%s", err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// Build returns the binary that ITX_TEST_BINARY names, or else brings the repository's bin/itx up to date.
func Build(ctx context.Context) (string, error) {
	if binary := os.Getenv("ITX_TEST_BINARY"); binary != "" {
		return filepath.Abs(binary)
	}
	root, err := Root(ctx)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(root, "bin", "itx")
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", binary, module+"/cmd/itx").CombinedOutput(); err != nil { //nolint:gosec // A path in the repository.
		return "", fmt.Errorf("building itx: %w\n%s", err, output)
	}
	return binary, nil
}

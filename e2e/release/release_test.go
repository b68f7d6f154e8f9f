//go:build release

// Package release installs the last commit in each way that docs/install.md gives, and runs it outside the checkout.
// It compiles everything again for each target, so only `make test-release` runs it.
package release

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

const (
	module  = "github.com/itx/itx"
	version = "v0.999.0"
)

// run returns the output of a command that must succeed.
func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(topology.Environ(), env...), &stderr
	output, err := cmd.Output()
	require.NoError(t, err, "%s %v\n%s%s", name, args, output, &stderr)
	return strings.TrimSpace(string(output))
}

// clone returns a clone whose head has the tag of version.
func clone(t *testing.T) string {
	root, err := topology.Root(t.Context())
	require.NoError(t, err)
	dir := t.TempDir()
	run(t, dir, nil, "git", "clone", "--quiet", "--no-tags", root, ".")
	run(t, dir, nil, "git", "tag", version)
	return dir
}

// works requires that a binary knows its version and runs the tour, in an empty folder and with no other program.
func works(t *testing.T, binary, tour string) {
	t.Helper()
	home := t.TempDir()
	env := []string{"HOME=" + home, "PATH=", "ITX_DATA=" + filepath.Join(home, "data")}
	assert.Contains(t, run(t, home, env, binary, "version"), "itx "+version+" ")
	assert.Contains(t, run(t, home, env, binary, "run", tour), "would refund 500 cents")
	assert.Contains(t, run(t, home, env, binary, "types"), "interface Itx")
	run(t, home, env, binary, "doctor")
}

// installing returns the variables of `go install`. They are a release's, so that the builds share Go's cache.
func installing(bin, flags string) []string {
	return []string{"GOBIN=" + bin, "CGO_ENABLED=0", "GOFLAGS=-trimpath -tags=grpcnotrace " + flags}
}

func TestGoInstallFromAClone(t *testing.T) {
	source, bin := clone(t), t.TempDir()
	run(t, source, installing(bin, ""), "go", "install", "./cmd/itx")
	tour := filepath.Join(bin, "tour.ts")
	require.NoError(t, os.Rename(filepath.Join(source, "examples/tour.ts"), tour))
	require.NoError(t, os.RemoveAll(source))
	works(t, filepath.Join(bin, "itx"), tour)
}

func TestGoInstallFromAGitURL(t *testing.T) {
	source, bin := clone(t), t.TempDir()
	// The made-up version must not enter the user's module cache, which serves here as the first proxy.
	downloads := "file://" + filepath.Join(run(t, bin, nil, "go", "env", "GOMODCACHE"), "cache/download")
	proxies := strings.TrimSuffix(run(t, bin, nil, "go", "env", "GOPROXY"), ",direct")
	run(t, bin, append(installing(bin, "-modcacherw"),
		"GOMODCACHE="+t.TempDir(), "GOPROXY="+downloads+","+proxies, "GOSUMDB=off", "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+source+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
	), "go", "install", module+"/cmd/itx@"+version)
	works(t, filepath.Join(bin, "itx"), filepath.Join(source, "examples/tour.ts"))
}

func TestArchives(t *testing.T) {
	source, targets := clone(t), os.Getenv("ITX_TEST_TARGETS")
	run(t, source, []string{"MAKEFLAGS="}, "make", "release", "TARGETS="+targets)
	assert.Empty(t, run(t, source, nil, "git", "status", "--porcelain"))
	checksums, err := os.ReadFile(filepath.Join(source, "dist", "itx_"+version+"_checksums.txt"))
	require.NoError(t, err)

	if targets == "" {
		targets = "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64"
	}
	for target := range strings.FieldsSeq(targets) {
		t.Run(target, func(t *testing.T) {
			system, arch, _ := strings.Cut(target, "/")
			name, dir := fmt.Sprintf("itx_%s_%s_%s", version, system, arch), t.TempDir()
			archive := filepath.Join(source, "dist", name+".tar.gz")
			packed, err := os.ReadFile(archive)
			require.NoError(t, err)
			assert.Contains(t, string(checksums), fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(packed), name))

			run(t, dir, nil, "tar", "-xzf", archive)
			binary := filepath.Join(dir, name, "itx")
			info, err := buildinfo.ReadFile(binary)
			require.NoError(t, err)
			assert.Subset(t, info.Settings, []debug.BuildSetting{{Key: "GOOS", Value: system}, {Key: "GOARCH", Value: arch}, {Key: "CGO_ENABLED", Value: "0"}})
			stat, err := os.Stat(binary)
			require.NoError(t, err)
			t.Logf("the archive has %d MB, and the binary %d MB", len(packed)/1e6, stat.Size()/1e6)
			assert.Less(t, stat.Size(), int64(80e6), "if something lists methods by reflection, the linker keeps them all; -ldflags=-dumpdep shows what")
			if system == runtime.GOOS && arch == runtime.GOARCH {
				works(t, binary, filepath.Join(dir, name, "examples/tour.ts"))
			}
		})
	}
}

func TestPipInstallsTheSDKFromAGitURL(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, nil, "python3", "-m", "venv", ".")
	python := filepath.Join(dir, "bin", "python")
	run(t, dir, nil, python, "-m", "pip", "install", "git+file://"+clone(t)+"#subdirectory=sdk/python")
	assert.Equal(t, "True", run(t, dir, nil, python, "-c", "import itx; print(callable(itx.connect))"))
}

func TestNpmInstallsThePackedSDK(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "package.json"), []byte("{}"), 0o600))
	tarball := run(t, dir, nil, "npm", "pack", "--silent", filepath.Join(clone(t), "sdk/typescript"))
	run(t, dir, nil, "npm", "install", "--no-audit", "--no-fund", "./"+tarball)
	assert.Equal(t, "function", run(t, dir, nil, "node", "--input-type=module", "-e", `console.log(typeof (await import("itx")).connectItx)`))
}

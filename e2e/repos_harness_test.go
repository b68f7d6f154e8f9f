package e2e

import (
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A gitFolder is where the real git runs, with none of the machine's settings.
type gitFolder string

var gitEnvironment = []string{
	"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_TERMINAL_PROMPT=0",
	"GIT_AUTHOR_NAME=Tester", "GIT_AUTHOR_EMAIL=tester@example.com", "GIT_COMMITTER_NAME=Tester", "GIT_COMMITTER_EMAIL=tester@example.com",
	// Git leaves no process behind to write in a folder that is being removed.
	"GIT_CONFIG_COUNT=2", "GIT_CONFIG_KEY_0=maintenance.auto", "GIT_CONFIG_VALUE_0=false", "GIT_CONFIG_KEY_1=receive.autogc", "GIT_CONFIG_VALUE_1=false",
}

func newGitFolder(t *testing.T) gitFolder { return gitFolder(t.TempDir()) }

func (f gitFolder) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(bounded(t), "git", args...)
	cmd.Dir, cmd.Env = string(f), gitEnvironment
	return cmd
}

func (f gitFolder) try(t *testing.T, args ...string) Output {
	t.Helper()
	return outputOf(t, f.command(t, args...), "")
}

func (f gitFolder) git(t *testing.T, args ...string) string {
	t.Helper()
	return strings.TrimSpace(f.try(t, args...).OK(t))
}

// commit writes pairs of a path and its content, and returns their commit.
func (f gitFolder) commit(t *testing.T, message string, files ...string) string {
	t.Helper()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(string(f), files[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(files[i+1]), 0o600))
	}
	f.git(t, "add", "-A")
	f.git(t, "commit", "-qm", message)
	return f.git(t, "rev-parse", "HEAD")
}

func (f gitFolder) read(t *testing.T, path string) string {
	t.Helper()
	return readFile(t, filepath.Join(string(f), path))
}

// gitURL returns the URL of a repo in the caller's context, with its token as the password.
func (c Caller) gitURL(slug string) string {
	u, _ := url.Parse(c.Gateway.URL() + "/git/" + c.Ref + "/" + slug + ".git")
	u.User = url.UserPassword("git", c.Token)
	return u.String()
}

func (c Caller) gitClone(t *testing.T, slug string, options ...string) gitFolder {
	t.Helper()
	f := newGitFolder(t)
	f.git(t, append(append([]string{"clone", "-q"}, options...), c.gitURL(slug), ".")...)
	return f
}

// commitFile commits one file to a repo, and returns the reply.
func (c Caller) commitFile(t *testing.T, slug, path, content string) Reply {
	t.Helper()
	return c.Invoke(t, []string{"repos", slug, "commitFiles"}, Object{"message": "Write " + path, "changes": []Object{{"path": path, "content": content}}})
}

// noise returns bytes that do not compress.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8), byte(size >> 16)}).Read(data)
	return string(data)
}

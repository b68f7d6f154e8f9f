package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// repoPath returns the absolute path of a file or folder in the repository, which must exist.
func repoPath(t *testing.T, path string) string {
	t.Helper()
	root, err := repositoryRoot()
	require.NoError(t, err)
	path = filepath.Join(root, path)
	_, err = os.Stat(path)
	require.NoError(t, err, "`make test-e2e` installs or generates what the tests need")
	return path
}

// repoFile returns the content of a file in the repository.
func repoFile(t *testing.T, path string) string {
	t.Helper()
	return readFile(t, repoPath(t, path))
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func tempFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// asWindowsSaves returns text in UTF-16 with a byte order mark and CRLF.
func asWindowsSaves(t *testing.T, text string) string {
	t.Helper()
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
	require.NoError(t, err)
	return saved
}

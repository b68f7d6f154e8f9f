// Package manual reads the repository's Markdown, for the tests that check its links, commands and examples.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Page is a file of Markdown.
type Page struct {
	// Name is its path from the repository's root.
	Name string
	// Prose is all but the fenced blocks.
	Prose  string
	Blocks []Block
}

// A Block is fenced code.
type Block struct {
	// Place is the page's name and the line of the opening fence.
	Place          string
	Language, Code string
	// Before is the last line of text above it. It is empty if the block directly follows another.
	Before string
}

// NotRun says whether the line above the block is a comment such as <!-- not run: it needs a model -->.
func (b Block) NotRun() bool { return strings.HasPrefix(b.Before, "<!-- not run") }

// Read returns one page of the repository at root.
func Read(t testing.TB, root, name string) Page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, name)) //nolint:gosec // A file of the repository.
	require.NoError(t, err)
	page := Page{Name: name}
	var open *Block
	var fence, before string
	for i, line := range strings.Split(string(text), "\n") {
		switch trimmed := strings.TrimSpace(line); {
		case open != nil && trimmed == fence:
			page.Blocks, open, before = append(page.Blocks, *open), nil, ""
		case open != nil:
			open.Code += line + "\n"
		case strings.HasPrefix(trimmed, "```"):
			open = &Block{Place: fmt.Sprintf("%s:%d", name, i+1), Language: strings.TrimLeft(trimmed, "`"), Before: before}
			fence = strings.TrimSuffix(trimmed, open.Language)
		case trimmed != "":
			page.Prose, before = page.Prose+line+"\n", trimmed
		}
	}
	require.Nil(t, open, "a block of %s has no end", name)
	return page
}

// Pages returns the whole manual of the repository at root.
func Pages(t testing.TB, root string) (pages []Page) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/guides/*.md", "deploy/*.md", "examples/*.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			name, err := filepath.Rel(root, path)
			require.NoError(t, err)
			pages = append(pages, Read(t, root, name))
		}
	}
	return pages
}

package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A docPage is a file of Markdown.
type docPage struct {
	name, path string
	prose      string // all but the fenced blocks
	blocks     []docBlock
}

// A docBlock is fenced code. before is the last line of text above it.
type docBlock struct{ place, language, code, before string }

func readPage(t *testing.T, path string) docPage {
	t.Helper()
	page := docPage{name: strings.TrimPrefix(path, repoPath(t, ".")+"/"), path: path}
	var open *docBlock
	var fence, before string
	for i, line := range strings.Split(readFile(t, path), "\n") {
		switch trimmed := strings.TrimSpace(line); {
		case open != nil && trimmed == fence:
			page.blocks, open, before = append(page.blocks, *open), nil, ""
		case open != nil:
			open.code += line + "\n"
		case strings.HasPrefix(trimmed, "```"):
			open = &docBlock{place: fmt.Sprintf("%s:%d", page.name, i+1), language: strings.TrimLeft(trimmed, "`"), before: before}
			fence = strings.TrimSuffix(trimmed, open.language)
		case trimmed != "":
			page.prose, before = page.prose+line+"\n", trimmed
		}
	}
	require.Nil(t, open, "a block of %s has no end", page.name)
	return page
}

func manual(t *testing.T) (pages []docPage) {
	t.Helper()
	for _, pattern := range []string{"*.md", "docs/*.md", "deploy/*.md", "examples/*.md"} {
		paths, err := filepath.Glob(filepath.Join(repoPath(t, "."), pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths, pattern)
		for _, path := range paths {
			pages = append(pages, readPage(t, path))
		}
	}
	return pages
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func without(pattern, text string) string {
	return regexp.MustCompile(pattern).ReplaceAllString(text, "")
}

// anchors returns those that GitHub gives the page's headings.
func (p docPage) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, heading := range captures(`(?m)^#+ (.*)`, p.prose) {
		anchor := strings.ReplaceAll(without(`\]\(.*?\)|[^\pL\pN _-]`, strings.ToLower(heading)), " ", "-")
		seen[anchor]++
		if seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	checked := 0
	for _, page := range manual(t) {
		for _, link := range captures(`\]\(([^)\s]+)\)`, without("`[^`\n]*`", page.prose)) {
			to, err := url.Parse(link)
			if !assert.NoError(t, err, page.name) || to.IsAbs() {
				continue
			}
			path := page.path
			checked++
			if to.Path != "" {
				path = filepath.Join(filepath.Dir(path), to.Path)
			}
			if _, err = os.Stat(path); assert.NoError(t, err, "%s links to %s", page.name, link) && to.Fragment != "" {
				assert.Contains(t, readPage(t, path).anchors(), to.Fragment, "%s links to %s", page.name, link)
			}
		}
	}
	assert.Positive(t, checked)
}

// commandLines returns the arguments of each run of itx in a shell script. A quoted one is "_".
func commandLines(script string) (lines [][]string) {
	script = regexp.MustCompile(`\\\n|'[^']*'|"[^"]*"|(?m:^|\s)#.*`).ReplaceAllStringFunc(script, func(match string) string {
		if match[0] == '\'' || match[0] == '"' {
			return "_"
		}
		return strings.Trim(match[:1], `\#`)
	})
	for _, args := range captures(`(?m)(?:^|[|;&(])[ \t]*(?:\w+=\S*[ \t]+)*(?:go run \./cmd/|bin/)?itx[ \t]+([^|;&)<>\n]*)`, script) {
		lines = append(lines, strings.Fields(args))
	}
	return lines
}

func TestTheManualsCommandsAndFlagsExist(t *testing.T) {
	t.Parallel()
	helps := map[string]string{}
	help := func(path []string) string {
		key := strings.Join(path, " ")
		if helps[key] == "" {
			helps[key] = outputOf(t, command(t, nil, append(path, "--help")...), "").OK(t)
		}
		return helps[key]
	}
	check := func(place string, args []string) {
		var path []string
		for i := 0; i < len(args) && args[i] != "--"; i++ {
			_, usage, _ := strings.Cut(help(path), "Usage:")
			listing, flags, _ := strings.Cut(usage, "Flags:")
			if name, _, hasValue := strings.Cut(args[i], "="); len(name) > 1 && name[0] == '-' {
				kinds := captures(`(?m)^ +(?:-\w, )?`+regexp.QuoteMeta(name)+`(?:, \S+)?( \S+|  )`, flags)
				if assert.NotEmpty(t, kinds, "%s: itx %v has no flag %s", place, path, name) && kinds[0] != "  " && !hasValue {
					i++
				}
			} else if slices.Contains(captures(`(?m)^  ([a-z][\w-]*) `, listing), args[i]) && args[i] != "itx" {
				path = append(path, args[i])
			} else if strings.Contains(listing, "[command]") && !regexp.MustCompile(`(?m)^  itx [a-z -]*\[?[A-Z]`).MatchString(listing) {
				assert.Failf(t, "no such command", "%s: itx %v has no command %s", place, path, args[i])
				return
			}
		}
	}
	for _, page := range manual(t) {
		for _, block := range page.blocks {
			for _, args := range commandLines(block.code) {
				if block.language == "sh" {
					check(block.place, args)
				}
			}
		}
	}
	assert.Contains(t, helps, "secrets set", "the manual's commands were not found")
}

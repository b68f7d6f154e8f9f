package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/testing/manual"
)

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

// anchorsOf returns those that GitHub gives the page's headings.
func anchorsOf(page manual.Page) (anchors []string) {
	seen := map[string]int{}
	for _, heading := range captures(`(?m)^#+ (.*)`, page.Prose) {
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
	root, checked := repoPath(t, "."), 0
	for _, page := range manual.Pages(t, root) {
		for _, link := range captures(`\]\(([^)\s]+)\)`, without("`[^`\n]*`", page.Prose)) {
			to, err := url.Parse(link)
			if !assert.NoError(t, err, page.Name) || to.IsAbs() {
				continue
			}
			name := page.Name
			checked++
			if to.Path != "" {
				name = filepath.Join(filepath.Dir(name), to.Path)
			}
			if _, err = os.Stat(filepath.Join(root, name)); assert.NoError(t, err, "%s links to %s", page.Name, link) && to.Fragment != "" {
				assert.Contains(t, anchorsOf(manual.Read(t, root, name)), to.Fragment, "%s links to %s", page.Name, link)
			}
		}
	}
	assert.Positive(t, checked)
}

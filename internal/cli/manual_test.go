package cli

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/testing/manual"
)

var (
	quotesAndComments = regexp.MustCompile(`\\\n|'[^']*'|"[^"]*"|(?m:^|\s)#.*`)
	runsOfItx         = regexp.MustCompile(`(?m)(?:^|[|;&(])[ \t]*(?:\w+=\S*[ \t]+)*(?:go run \./cmd/|bin/)?itx[ \t]+([^|;&)<>\n]*)`)
)

// commandLines returns the arguments of each run of itx in a shell script. A quoted one is "_".
func commandLines(script string) (lines [][]string) {
	script = quotesAndComments.ReplaceAllStringFunc(script, func(match string) string {
		if match[0] == '\'' || match[0] == '"' {
			return "_"
		}
		return strings.Trim(match[:1], `\#`)
	})
	for _, match := range runsOfItx.FindAllStringSubmatch(script, -1) {
		lines = append(lines, strings.Fields(match[1]))
	}
	return lines
}

// checkNames fails for a command or a flag that does not exist. Values are not checked, since many are placeholders.
func checkNames(args []string) error {
	root := rootCommand(&app{io: stdio.New()})
	root.InitDefaultCompletionCmd()
	cmd, rest, err := root.Find(args)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	flags := cmd.Flags()
	flags.AddFlagSet(cmd.InheritedFlags())
	if err := flags.ParseAll(rest, func(*pflag.Flag, string) error { return nil }); err != nil {
		return err
	}
	if takesArguments := strings.Contains(cmd.Use, " "); flags.NArg() > 0 && !takesArguments {
		return fmt.Errorf("there is no `%s %s`", cmd.CommandPath(), flags.Arg(0))
	}
	return nil
}

func TestTheManualsCommandsAndFlagsExist(t *testing.T) {
	for _, wrong := range []string{"secrts list", "secrets lst", "secrets set a --orign b", "rules -x"} {
		assert.Error(t, checkNames(strings.Fields(wrong)), wrong)
	}
	checked := 0
	for _, page := range manual.Pages(t, "../..") {
		for _, block := range page.Blocks {
			if block.Language != "sh" {
				continue
			}
			for _, args := range commandLines(block.Code) {
				assert.NoError(t, checkNames(args), "%s: itx %v", block.Place, args)
				checked++
			}
		}
	}
	assert.Greater(t, checked, 100, "the manual's commands were not found")
}

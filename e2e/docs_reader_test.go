package e2e

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/manual"
	"github.com/itx/itx/internal/testing/testenv"
	"github.com/itx/itx/internal/testing/topology"
)

// A guide is a page that is being followed in one shell, as its reader would.
type guide struct {
	t *testing.T
	// dir is the working folder, and url the server's HTTP address.
	dir, url string

	shell io.Writer
	lines <-chan string
	// printed has every line so far. Those before matched have been compared with the page.
	printed []string
	matched int
	ports   map[string]string
}

// followGuide does what a page says, from top to bottom, in a folder that has only a copy of examples/.
//
//   - Each `sh` block runs and must succeed, unless it is marked as not run. After `itx serve … &`, the server is waited for.
//   - A block whose first line is a comment with only a file's name, such as `// refund.ts`, is written to that file.
//   - A `text` block directly after an `sh` block is what that prints: each line must appear, in order. … matches anything.
//   - The comment <!-- until: COMMAND --> above a block repeats the command until it succeeds.
//   - An id such as apr_… in a command stands for the last one printed, and 127.0.0.1:7NNN for a free port.
func followGuide(t *testing.T, name string, env ...string) *guide {
	g := openShell(t, env)
	afterCommand := false
	for _, block := range manual.Read(t, repoPath(t, "."), name).Blocks {
		for _, condition := range captures(`^<!-- until: (.*) -->$`, block.Before) {
			g.sh("until { " + condition + "; } >/dev/null 2>&1; do sleep 0.2; done")
		}
		file := captures(`\A(?://|#) ([\w./-]+\.\w+)\n`, block.Code)
		switch {
		case block.NotRun():
		case len(file) > 0:
			require.NoError(t, os.WriteFile(filepath.Join(g.dir, file[0]), []byte(g.onFreePorts(block.Code)), 0o600))
		case block.Language == "sh":
			g.sh(block.Code)
		case block.Language == "text" && block.Before == "" && afterCommand:
			for line := range strings.Lines(g.onFreePorts(block.Code)) {
				g.matched = g.await(g.matched, outputPattern(line)) + 1
			}
		}
		afterCommand = block.Language == "sh" && !block.NotRun()
	}
	return g
}

// outputPattern matches a line of output as the manual shows it: with any spacing, and with anything for ….
func outputPattern(shown string) *regexp.Regexp {
	words := regexp.QuoteMeta(strings.Join(strings.Fields(shown), " "))
	return regexp.MustCompile(strings.NewReplacer("…", ".*", " ", `\s*`).Replace(words))
}

func openShell(t *testing.T, env []string) *guide {
	binary, err := builtBinary()
	require.NoError(t, err)
	home, lines := t.TempDir(), make(chan string, 10_000)
	g := &guide{t: t, dir: t.TempDir(), lines: lines, ports: map[string]string{}}
	g.url = g.onFreePorts("http://127.0.0.1:7410")
	require.NoError(t, os.Symlink(binary, filepath.Join(home, "itx")))
	g.copyExamples()

	output, toOutput, err := os.Pipe()
	require.NoError(t, err)
	shell := exec.CommandContext(bounded(t), "bash", "-e")
	shell.Dir, shell.Stdout, shell.Stderr, shell.SysProcAttr = g.dir, toOutput, toOutput, &syscall.SysProcAttr{Setpgid: true}
	shell.Env = append(topology.Environ(), "HOME="+home, "PATH="+home+":"+os.Getenv("PATH"), "ITX_DATA="+filepath.Join(home, "data"),
		g.onFreePorts("ITX_HTTP=127.0.0.1:7410"), g.onFreePorts("ITX_GRPC=127.0.0.1:7411"))
	shell.Env = append(shell.Env, env...)
	g.shell, err = shell.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, shell.Start())
	require.NoError(t, toOutput.Close())
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	t.Cleanup(func() {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) // With all that it started. It may have ended.
		_ = shell.Wait()
		_ = output.SetReadDeadline(time.Now().Add(waitLimit))
		for line := range lines { // The output ends once no process writes to the folders.
			g.printed = append(g.printed, line)
		}
		_ = output.Close()
		require.NotContains(t, strings.Join(g.printed, "\n"), "DATA RACE")
	})
	g.write(`trap 'echo "` + shellEnded + `"' EXIT`)
	return g
}

// copyExamples copies the folder examples, on free ports. It leaves out the generated clients, and links to packages.
func (g *guide) copyExamples() {
	t := g.t
	from, to := repoPath(t, "examples"), filepath.Join(g.dir, "examples")
	require.NoError(t, filepath.WalkDir(from, func(path string, entry os.DirEntry, err error) error {
		name := strings.TrimPrefix(path, from)
		switch {
		case err != nil:
			return err
		case name == "/node" || name == "/python":
			return filepath.SkipDir
		case entry.Name() == "node_modules":
			return cmp.Or(os.Symlink(path, to+name), filepath.SkipDir)
		case entry.IsDir():
			return os.Mkdir(to+name, 0o700)
		case entry.Type().IsRegular():
			return os.WriteFile(to+name, []byte(g.onFreePorts(readFile(t, path))), 0o700) //nolint:gosec // Some are programs.
		}
		return nil
	}))
}

func (g *guide) onFreePorts(text string) string {
	return regexp.MustCompile(`127\.0\.0\.1:7\d{3}\b`).ReplaceAllStringFunc(text, func(address string) string {
		if g.ports[address] == "" {
			port, err := testenv.ReservePort()
			require.NoError(g.t, err)
			g.t.Cleanup(port.Release)
			g.ports[address] = port.Addr()
		}
		return g.ports[address]
	})
}

func (g *guide) withPrintedIDs(commands string) string {
	return regexp.MustCompile(`\b[a-z]{3}_…`).ReplaceAllStringFunc(commands, func(shown string) string {
		ids := captures(`\b(`+strings.TrimSuffix(shown, "…")+`\w+)`, strings.Join(g.printed, "\n"))
		require.NotEmpty(g.t, ids, "no %s has been printed", shown)
		return ids[len(ids)-1]
	})
}

const shellEnded, commandsEnded = "(the shell ended)", "(the commands ended)"

func (g *guide) write(commands string) {
	_, err := fmt.Fprintln(g.shell, commands)
	require.NoError(g.t, err)
}

// sh runs commands that must succeed, and returns all that was printed meanwhile.
func (g *guide) sh(commands string) string {
	g.t.Helper()
	commands = g.withPrintedIDs(g.onFreePorts(commands))
	g.printed = append(g.printed, "$ "+strings.TrimSpace(commands))
	start := len(g.printed)
	g.write("{\n" + commands + "\n} </dev/null\nprintf '\\n%s\\n' '" + commandsEnded + "'")
	end := g.await(start, regexp.MustCompile(regexp.QuoteMeta(commandsEnded)))
	if regexp.MustCompile(`(?m)itx serve (.*\\\n)*.*&( \w+=\$!)? *(#.*)?$`).MatchString(commands) {
		g.await(start, regexp.MustCompile(`msg\W+serving`))
	}
	g.matched = start
	return strings.TrimSpace(strings.Join(g.printed[start:end], "\n"))
}

// await returns the index of the first line from an index on that matches, and waits for it if need be.
func (g *guide) await(from int, pattern *regexp.Regexp) int {
	g.t.Helper()
	deadline := time.After(waitLimit)
	for i := from; ; i++ {
		if i == len(g.printed) {
			line := shellEnded
			select {
			case next, open := <-g.lines:
				if open {
					line = next
				}
			case <-deadline:
			}
			if strings.HasSuffix(line, shellEnded) {
				require.FailNow(g.t, "a command failed, or nothing matched "+pattern.String(), strings.Join(g.printed, "\n"))
			}
			g.printed = append(g.printed, line)
		}
		if pattern.MatchString(g.printed[i]) {
			return i
		}
	}
}

// Command eval gives an agent tasks on the real binary, with whatever model is configured, and checks what the
// agent did. Flags after "--" go to `itx serve`, and so do the variables that start with ITX_AI_.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/value"
)

func main() {
	only := flag.String("run", "", "only the tasks whose names match this `regexp`")
	binary := flag.String("itx", "", "the `binary` to run; by default this checkout's")
	timeout := flag.Duration("timeout", 5*time.Minute, "how long a task may take")
	turns := flag.Int("turns", 12, "how `many` model requests a task may take")
	reference := flag.Bool("reference", false, "use a scripted model that knows the solutions, to check the tasks themselves")
	verbose := flag.Bool("v", false, "print each task's scripts, results and answers")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := evaluate(ctx, options{only: *only, binary: *binary, timeout: *timeout, turns: *turns, reference: *reference, verbose: *verbose, serve: flag.Args()})
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "eval:", err)
		os.Exit(1)
	}
}

type options struct {
	only, binary       string
	timeout            time.Duration
	turns              int
	reference, verbose bool
	serve              []string
}

func evaluate(ctx context.Context, o options) (err error) {
	only, err := regexp.Compile(o.only)
	if err == nil && o.binary == "" {
		o.binary, err = topology.Build(ctx)
	} else if err == nil {
		o.binary, err = filepath.Abs(o.binary)
	}
	if err != nil {
		return err
	}
	config := topology.Config{Binary: o.binary, Shape: topology.Single, Args: append([]string{"--egress-allow", "127.0.0.0/8"}, o.serve...)}
	config.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return !strings.HasPrefix(variable, "ITX_AI_") })
	if o.reference {
		dir, err := os.MkdirTemp("", "itx-eval")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir) //nolint:errcheck // It is a temporary folder.
		rules := filepath.Join(dir, "solutions.json")
		if err := os.WriteFile(rules, solutions(), 0o600); err != nil {
			return err
		}
		config.Args = append(config.Args, "--ai-provider", "scripted", "--ai-model", rules)
	} else if len(o.serve)+len(config.Env) == 0 {
		return errors.New(`configure a model, as in ARGS="-- --ai-provider anthropic --ai-model MODEL" with the key in ITX_AI_API_KEY`)
	}
	deployment, err := topology.Start(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, deployment.Stop()) }()
	admin, err := client.Connect(ctx, deployment.Gateway(0).GRPC, deployment.AdminToken)
	if err != nil {
		return err
	}
	defer admin.Close() //nolint:errcheck // The server is about to stop.

	var ran, passed int
	for _, t := range tasks {
		if !only.MatchString(t.name) || ctx.Err() != nil {
			continue
		}
		began := time.Now()
		outcome, err := attempt(ctx, admin, t, o)
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		verdict, why := "pass", ""
		if fault := t.judge(outcome); fault != nil {
			verdict, why = "FAIL", fmt.Sprintf("%.200s", fault)
		} else {
			passed++
		}
		ran++
		fmt.Printf("%s  %-22s %2d scripts %7d tokens %6.1fs  %s\n", verdict, t.name, len(outcome.Scripts), outcome.Tokens, time.Since(began).Seconds(), why)
		if o.verbose {
			fmt.Println("      " + strings.ReplaceAll(strings.Join(outcome.Log, "\n"), "\n", "\n      "))
		}
	}
	fmt.Printf("%d of %d tasks passed\n", passed, ran)
	return ctx.Err()
}

// solutions returns the rules of a scripted model that does every task.
func solutions() []byte {
	var rules []map[string]any
	for _, t := range tasks {
		rules = append(rules, map[string]any{"when": regexp.QuoteMeta(t.prompt), "run": t.solution, "say": cmp.Or(t.answer, "Done.")})
	}
	return []byte(value.Of(append(rules, map[string]any{"say": "Done."})))
}

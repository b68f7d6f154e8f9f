package scripts

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/attachment"
	"github.com/itx/itx/services/agents/journal"
)

const (
	// The model is shown all of an output of up to maxShown bytes. Of a longer one it is shown previewBytes, and
	// up to maxSaved are saved to a file.
	maxShown, previewBytes, maxSaved = 16 << 10, 4 << 10, 8<<20 - 16
	saveTimeout                      = 30 * time.Second
	// keptResults is how many of those files a workspace has at most.
	keptResults = 20
)

// report fills in a call's result with what the model is told of its run, and returns the records of its attachments.
func (r *Runner) report(ctx context.Context, a *agent.Agent, result *agentsv1.ScriptSettled, run *registryv1.GetRunResponse) (records []*streamsv1.Record) {
	var logs strings.Builder
	for _, log := range run.GetLogs() {
		fmt.Fprintf(&logs, "\n[%s] %s", log.GetLevel(), log.GetMessage())
	}
	extension := "json"
	switch {
	case run == nil:
		result.State, result.Output = journal.Skipped, "The script was not run, because you were interrupted first."
	case run.GetError() != "":
		failure := errs.Parse(run.GetError())
		extension, result.State, result.Output = "txt", journal.Failed, fmt.Sprintf("%s: %s", failure.Code, failure.Message)
		if errs.ReasonOf(failure) == errs.Interrupted {
			result.State, result.Output = journal.Interrupted, result.GetOutput()+". It will not be run again."
		}
	case run.GetOmittedResultBytes() > 0:
		result.State, result.Output = journal.Succeeded, fmt.Sprintf("The script succeeded. Its result had %d bytes, and was lost when the server stopped.", run.GetOmittedResultBytes())
	default:
		returned := value.Value(run.GetResult())
		if returned.IsUndefined() {
			returned = "undefined"
		} else if plain, err := returned.Plain(); err == nil {
			returned = plain
		}
		returned, files := attachment.Extract(returned)
		result.State, result.Output = journal.Succeeded, string(returned)
		var err error
		if result.Attachments, records, err = attachment.Pack(a.Path, files); err != nil {
			result.Output += "\n\n[Its attachments are left out: " + errs.From(err).Message + "]"
		}
	}
	result.Output, result.File = r.shorten(ctx, a, result.GetOutput(), "results/"+run.GetExecutionId()+"."+extension)
	if logs.Len() > 0 {
		shown, _ := r.shorten(ctx, a, logs.String(), "results/"+run.GetExecutionId()+".log")
		result.Output += "\n\nLogs:" + shown
	}
	return records
}

// shorten returns text as the model is shown it. A large one is saved to a file of the workspace.
func (r *Runner) shorten(ctx context.Context, a *agent.Agent, text, file string) (shown, saved string) {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= maxShown {
		return text, ""
	}
	ctx, cancel := context.WithTimeout(a.As(ctx), saveTimeout)
	defer cancel()
	r.trimResults(ctx, a)
	_, err := r.inWorkspace(ctx, a, "writeFile", file, journal.Clip(text, maxSaved))
	shown = fmt.Sprintf("%s\n\n[That is the start of %d bytes. ", journal.Clip(text, previewBytes), len(text))
	switch {
	case err != nil:
		return shown + fmt.Sprintf("The rest could not be saved: %s]", errs.From(err).Message), ""
	case len(text) > maxSaved:
		shown += "Only the first 8 MiB are saved. "
	}
	return shown + fmt.Sprintf("A script can read them with itx.workspace.readFile(%q), and return the part that you need.]", file), file
}

func (r *Runner) inWorkspace(ctx context.Context, a *agent.Agent, method string, args ...string) (value.Value, error) {
	reply, err := r.Registry.Invoke(ctx, &registryv1.InvokeRequest{Ref: a.Scope().GetContext(), Path: []string{"workspace", method}, Args: string(value.Of(args))})
	return value.Value(reply.GetResult()), err
}

// savedResult matches the name of a file that shorten saved. Its group is the part of the id that sorts by time, if it has one.
var savedResult = regexp.MustCompile(`(?:^|/)results/(?:run_agent|apr)_(0[0-9a-f]{13})?\w+\.(?:json|txt|log)$`)

// trimResults deletes the oldest saved outputs, to make room for one more. What it fails to delete goes the next time.
func (r *Runner) trimResults(ctx context.Context, a *agent.Agent) {
	var files []string
	if listed, err := r.inWorkspace(ctx, a, "glob", "results/*"); err != nil || listed.Decode(&files) != nil {
		return
	}
	files = slices.DeleteFunc(files, func(file string) bool { return !savedResult.MatchString(file) })
	slices.SortFunc(files, func(a, b string) int {
		return cmp.Compare(savedResult.FindStringSubmatch(a)[1], savedResult.FindStringSubmatch(b)[1])
	})
	for _, file := range files[:max(len(files)-keptResults+1, 0)] {
		_, _ = r.inWorkspace(ctx, a, "deleteFile", file)
	}
}

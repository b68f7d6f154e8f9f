package mcpserver

import (
	"fmt"
	"maps"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// The limits on the parts of one reply, so that it fits in a model's context.
const (
	maxResultBytes = 24 << 10
	maxLogBytes    = 6 << 10
	maxErrorBytes  = 4 << 10
)

// A report is what a model is told of a run.
type report struct {
	// State is "succeeded", "failed", "cancelled", "running" or "waiting-for-approval".
	State       string   `json:"state,omitzero"`
	ExecutionID string   `json:"executionId,omitzero"`
	ApprovalIDs []string `json:"approvalIds,omitzero"`
	// ApprovalURLs are where a person decides them.
	ApprovalURLs []string    `json:"approvalUrls,omitzero"`
	Next         string      `json:"next,omitzero"`
	Cut          []string    `json:"cut,omitzero"`
	Result       value.Value `json:"result,omitzero"`
	// ResultStart is the start of the JSON of a result that was cut.
	ResultStart string      `json:"resultStart,omitzero"`
	Error       *errs.Error `json:"error,omitzero"`
	Logs        []string    `json:"logs,omitzero"`

	// media are the images and sounds that were taken out of the result.
	media []mcp.Content
}

func (r *report) cut(format string, args ...any) { r.Cut = append(r.Cut, fmt.Sprintf(format, args...)) }

func reportOf(run *registryv1.GetRunResponse, approvals []string) (r report) {
	r.State, r.ExecutionID = run.GetState(), run.GetExecutionId()
	var result value.Value
	switch result, r.media = liftMedia(value.Value(run.GetResult())); {
	case len(approvals) > 0:
		r.State, r.ApprovalIDs = "waiting-for-approval", approvals[:min(len(approvals), 50)]
		r.ApprovalURLs = run.GetWaitingFor().GetApprovalUrls()
		r.Next = "A person must approve a call. Tell the user, with its address if there is one, and call `wait` with this executionId. Do not run the script again."
	case r.State == "running" || r.State == "queued" || r.State == "waiting":
		r.State = "running"
		r.Next = "The script is still running. Call `wait` with this executionId. Do not run it again."
	case run.GetError() != "":
		r.fail(errs.Parse(run.GetError()))
	case run.GetOmittedResultBytes() > 0:
		r.cut("The result had %d bytes, which is too many to keep for `wait`, and was cut whole. Return less.", run.GetOmittedResultBytes())
	case len(result) > maxResultBytes:
		r.ResultStart = naming.Clip(string(result), maxResultBytes)
		r.cut("The result has %d bytes of JSON, and was cut to the first %d, in resultStart. Filter or slice it in the script.", len(result), maxResultBytes)
	case !result.IsUndefined():
		r.Result = result
	}

	logs, room := run.GetLogs(), maxLogBytes
	for i, log := range logs {
		line := log.GetLevel() + ": " + log.GetMessage()
		r.Logs = append(r.Logs, naming.Clip(line, max(room, 80)))
		room -= len(line) + len(`"",`)
		if room < 0 {
			r.cut("The log has %d lines, and was cut in line %d.", len(logs), i+1)
			break
		}
	}
	return r
}

func (r *report) fail(failure *errs.Error) {
	r.Error = &errs.Error{Code: failure.Code, Message: naming.Clip(failure.Message, maxErrorBytes), Details: maps.Clone(failure.Details)}
	if len(failure.Message) > maxErrorBytes {
		r.cut("The error's message has %d bytes, and was cut to the first %d.", len(failure.Message), maxErrorBytes)
	}
	delete(r.Error.Details, "logs")
	delete(r.Error.Details, "executionId")
	if size := len(value.Of(r.Error.Details)); size > maxErrorBytes {
		r.Error.Details = nil
		r.cut("The error's details have %d bytes, and were cut whole. Catch it in the script to read them.", size)
	}
}

package prompt

import (
	"fmt"
	"slices"
	"strings"
	"time"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/services/agents/journal"
)

// Limits on the description of an agent's capabilities. The model can search for the rest.
const (
	// maxAbout bounds an entry's instructions, and maxTypes the declarations that its line may have.
	maxAbout, maxTypes = 400, 400
	// Past maxDetailed bytes an entry is only named, and past maxDescribed it is left out.
	maxDetailed, maxDescribed = 12 << 10, 20 << 10
	maxGateBytes              = 4 << 10
)

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func today(date string) string {
	day, _ := time.Parse(time.DateOnly, date) // The loop wrote it.
	return fmt.Sprintf("Today is %s, %s (UTC).", day.Weekday(), date)
}

// isDenied reports whether a gate refuses every call of an entry.
func isDenied(entry *registryv1.Entry, guards []*registryv1.Guard) bool {
	return slices.ContainsFunc(guards, func(g *registryv1.Guard) bool {
		covers := len(g.GetPath()) > 0 && len(g.GetPath()) <= len(entry.GetPath()) && slices.Equal(g.GetPath(), entry.GetPath()[:len(g.GetPath())])
		return covers && g.GetVerdict() == "deny" && isUnconditional(g)
	})
}

func isUnconditional(g *registryv1.Guard) bool {
	return g.GetCondition() == "" && g.GetLimit() == nil && len(g.GetAfter()) == 0
}

func lineOf(entry *registryv1.Entry) string {
	line := "- itx." + entry.GetName() + ": " + journal.Clip(oneLine(entry.GetInstructions()), maxAbout)
	switch types := oneLine(entry.GetTypes()); {
	case types != "" && len(types) <= maxTypes:
		line += " `" + types + "`"
	case entry.GetMembers() > 0:
		line += fmt.Sprintf(" (%d functions; search for them)", entry.GetMembers())
	case types != "":
		line += " (search for its types)"
	}
	return strings.TrimSuffix(line, ": ")
}

// Describe returns a line for each capability that an agent can use, and for each gate. more says that there are others.
func Describe(entries []*registryv1.Entry, guards []*registryv1.Guard, more bool) string {
	var b strings.Builder
	for _, entry := range entries {
		switch {
		case entry.GetForOwners() || isDenied(entry, guards):
		case b.Len() > maxDescribed:
			more = true
		case b.Len() > maxDetailed:
			b.WriteString(oneLine("- itx."+entry.GetName()) + "\n")
		default:
			b.WriteString(oneLine(lineOf(entry)) + "\n")
		}
	}
	if more {
		b.WriteString("- There are more, which itx.search finds.\n")
	}
	room := b.Len() + maxGateBytes
	for _, g := range guards {
		verdict := map[string]string{"deny": "is denied", "hold": "needs approval"}[g.GetVerdict()]
		if verdict == "" || b.Len() > room {
			continue
		}
		if g.GetLimit() != nil || len(g.GetAfter()) > 0 {
			verdict = "sometimes " + verdict
		}
		if g.GetCondition() != "" {
			verdict += " if " + journal.Clip(g.GetCondition(), maxAbout)
		}
		b.WriteString(oneLine(fmt.Sprintf("- A call of itx.%s %s", strings.Join(g.GetPath(), "."), verdict)) + "\n")
	}
	return b.String()
}

// Changes returns the event that tells the model of a description and a date, or nil if it knows them. In mid
// conversation it is told only what differs.
func Changes(state *agentsv1.AgentState, described string, now time.Time) *agentsv1.CapabilitiesDescribed {
	event := &agentsv1.CapabilitiesDescribed{Text: described, Date: now.UTC().Format(time.DateOnly)}
	if described == state.GetDescribed() && event.GetDate() == state.GetDate() {
		return nil
	}
	if len(state.GetHistory()) == 0 || state.GetDate() == "" {
		return event
	}
	var told []string
	if event.GetDate() != state.GetDate() {
		told = append(told, today(event.GetDate()))
	}
	before, after := slices.Collect(strings.Lines(state.GetDescribed())), slices.Collect(strings.Lines(described))
	if added := missingFrom(before, after, func(line string) string { return line }); added != "" {
		told = append(told, "New or changed among your capabilities:\n"+added)
	}
	if removed := missingFrom(after, before, subjectOf); removed != "" {
		told = append(told, "No longer so:\n"+removed)
	}
	if len(told) == 0 {
		return nil // Only the order differs.
	}
	event.Changes = "[" + strings.Join(told, "\n") + "]"
	return event
}

// subjectOf returns a line without what it says of a capability.
func subjectOf(line string) string {
	subject, _, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
	return subject + "\n"
}

// missingFrom returns the keys of the lines that are not among the keys of some known lines.
func missingFrom(known, lines []string, key func(string) string) string {
	has := map[string]bool{}
	for _, line := range known {
		has[key(line)] = true
	}
	var b strings.Builder
	for _, line := range lines {
		if !has[key(line)] {
			b.WriteString(key(line))
		}
	}
	return b.String()
}

package notify

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/text/markdown"
	"github.com/itx/itx/services/agents/channels"
)

// room stands for the longest ending, so that a call which a notice shows still fits once it is decided.
var room = "\n\n" + strings.Repeat("x", 700)

func isPending(a *egressv1.Approval) bool { return a.GetState() == "pending" }

// noticeOf returns the message about an approval as it is now. All that a caller chose is in blocks of literal text.
func noticeOf(a *egressv1.Approval, fits func(text string) bool) channels.Notice {
	title, link := "**A call waits for approval**\n\n", "\n\nIt is the approval "+a.GetId()+" in the console."
	if strings.HasPrefix(a.GetUrl(), "http") { // It is relative if egress has no public URL.
		link = "\n\n<" + a.GetUrl() + ">"
	}
	why := cmp.Or(strings.Join(a.GetReasons(), "; "), "a guard holds it")
	about := fmt.Sprintf("Asked by: %s\nHeld because: %s\nExpires: %s", oneLine(askerOf(a)), oneLine(why), a.GetExpiresAt().AsTime().Format("2006-01-02 15:04 MST"))
	body := markdown.Literal(about) + "\n\n" + markdown.Literal(visible(callOf(a.GetCall())))
	whole := len(body) < 1<<20 && fits(title+body+link+room)
	if !whole {
		body = "The call is too long to show here. Read it, and decide it, in the console."
	}
	if !isPending(a) {
		title = markdown.Literal(visible(fmt.Sprintf("%.120s", ending(a)))) + "\n\n"
	}
	return channels.Notice{
		Approval: a.GetId(), Subject: fmt.Sprintf("Approval needed: %.100s", oneLine(askerOf(a))), Text: title + body + link, Buttons: whole,
	}
}

// ending says how an approval that is not pending was decided.
func ending(a *egressv1.Approval) string {
	state := strings.ToUpper(a.GetState()[:1]) + a.GetState()[1:]
	if by := nameOf(a.GetDecision().GetBy()); by != "" {
		state += " by " + by
	}
	if reason := a.GetDecision().GetReason(); reason != "" {
		state += ": " + reason
	}
	return state
}

func nameOf(who *streamsv1.Source) string {
	switch {
	case who.GetPerson() != "":
		return who.GetPerson()
	case who.GetAgent() != "":
		return "the agent " + who.GetAgent()
	case who.GetKind() == "admin":
		return "the admin"
	case who.GetTokenId() != "":
		return "the token " + who.GetTokenId()
	}
	return ""
}

func askerOf(a *egressv1.Approval) string {
	return cmp.Or(nameOf(a.GetRequestedBy()), "installed code") + " in " + cmp.Or(a.GetContextName(), a.GetContext())
}

// callOf returns the whole of a call.
func callOf(call *egressv1.Call) string {
	if call.GetUrl() == "" {
		return strings.Join(slices.Concat([]string{"itx"}, call.GetPath()), ".") + "(" + strings.TrimSuffix(strings.TrimPrefix(call.GetArgs(), "["), "]") + ")"
	}
	lines := []string{call.GetMethod() + " " + call.GetUrl()}
	for _, header := range call.GetHeaders() {
		lines = append(lines, header.GetName()+": "+header.GetValue())
	}
	if call.BodyBase64 != nil {
		lines = append(lines, "", "(in base64) "+base64.StdEncoding.EncodeToString(call.GetBodyBase64()))
	} else if call.GetBody() != "" {
		lines = append(lines, "", call.GetBody())
	}
	return strings.Join(lines, "\n")
}

func oneLine(text string) string { return visible(strings.ReplaceAll(text, "\n", " ")) }

// visible writes as escapes the characters that show as nothing, or that reorder the text around them.
func visible(text string) string {
	var shown strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) || r == '\n' || r == '\t' {
			shown.WriteRune(r)
		} else {
			fmt.Fprintf(&shown, `\u%04x`, r)
		}
	}
	return shown.String()
}

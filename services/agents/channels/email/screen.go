package email

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/emersion/go-message/mail"
)

var robot = regexp.MustCompile(`(?i)^(mailer-daemon|postmaster|no-?reply|do-?not-?reply|owner-[^@]*|[^@]*-(request|bounces))(\+[^@]*)?@`)

// automatic reports whether a mail is a bounce, a list's or an automatic reply. RFC 3834 says not to answer those.
func automatic(header mail.Header, from string) bool {
	first := func(name string) string {
		word, _, _ := strings.Cut(header.Get(name), ";")
		return strings.ToLower(strings.TrimSpace(word))
	}
	return cmp.Or(first("Auto-Submitted"), "no") != "no" ||
		slices.Contains([]string{"bulk", "junk", "list", "auto_reply"}, cmp.Or(first("Precedence"), first("X-Precedence"))) ||
		slices.ContainsFunc([]string{"List-Id", "List-Unsubscribe", "List-Post", "X-Autoreply", "X-Autorespond", "X-Failed-Recipients"}, header.Has) ||
		first("X-Auto-Response-Suppress") == "all" || first("Return-Path") == "<>" || first("Content-Type") == "multipart/report" ||
		robot.MatchString(from)
}

// Microsoft writes the header without the server's name, which parsers of RFC 8601 refuse.
var authResult = regexp.MustCompile(`(?i)(?:^|;)\s*(dmarc|compauth|spf|dkim)\s*=\s*(\w+)`)

// forged reports whether a server found that a mail is not from whom it says. Its sender can add headers too, so
// a pass in one does not undo a failure in another.
func forged(header mail.Header) bool {
	return slices.ContainsFunc(header.Values("Authentication-Results"), func(results string) bool {
		has := map[string]bool{}
		for _, result := range authResult.FindAllStringSubmatch(strings.ToLower(results), -1) {
			has[result[1]+"="+result[2]] = true
		}
		return has["dmarc=fail"] || has["compauth=fail"] ||
			(has["spf=fail"] || has["spf=softfail"] || has["dkim=fail"]) && !has["dmarc=pass"] && !has["spf=pass"] && !has["dkim=pass"]
	})
}

// Package pastedkey finds keys that are written out where they would be journaled in clear, such as in a mount's
// headers or a webhook's URL. Its errors say how to use a secret instead, and never quote the key.
package pastedkey

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
)

const reason errs.Reason = "pasted-key"

var (
	// keyName matches the names of the headers and parameters that carry credentials.
	keyName = regexp.MustCompile(`(?i)(^|[-_.])(auth|authorization|authentication|cookie|credentials?|jwt|pass|pat|pwd|sig|signature)$|(key|token|secret|password|passwd)$`)
	// harmlessName matches those of them that do not.
	harmlessName = regexp.MustCompile(`(?i)(idempotency|partition|routing|sort|public|page|project|websocket)[-_]?(key|token)$`)
	// knownKey matches the keys of itx and of well-known services, wherever they stand.
	knownKey = regexp.MustCompile(`(^|[^A-Za-z0-9])((itx|whsec|[sr]k_(live|test)|gh[pousr]|github_pat|lin_api)_|(sk|xox[a-z]|xapp|glpat)-|AKIA|AIza)[\w-]{16,}|` +
		`eyJ[\w-]{8,}\.eyJ|/bot\d+:[\w-]{20,}|/services/T\w+/B\w+/\w{8,}|/api/webhooks/\d+/[\w-]{16,}|(?i:^bearer +\S)`)
	// longRun matches a part of a URL that is long enough to be a key.
	longRun = regexp.MustCompile(`[A-Za-z0-9]{24,}`)
)

// hole takes the place of a placeholder.
const hole = "\x00"

// withHoles returns a request with a hole for each placeholder. One that is malformed is refused where it is used.
func withHoles(request placeholder.Request) placeholder.Request {
	if masked, err := placeholder.Rewrite(request, func(placeholder.Placeholder) (string, error) { return hole, nil }); err == nil {
		return masked
	}
	return placeholder.Request{}
}

func isKey(name, text string) bool {
	return text != "" && (keyName.MatchString(name) && !harmlessName.MatchString(name) || knownKey.MatchString(text))
}

// InHeader reports whether a header has a key that is not a placeholder.
func InHeader(name, text string) bool {
	masked := withHoles(placeholder.Request{Headers: [][2]string{{name, text}}}).Headers
	return len(masked) > 0 && masked[0][1] == text && isKey(name, strings.TrimSpace(text))
}

// CheckHeaders returns BAD_REQUEST if a header has a key that is not a placeholder.
func CheckHeaders(headers [][2]string) error {
	for _, header := range headers {
		if InHeader(header[0], header[1]) {
			return refuse(fmt.Sprintf("the header %.100s", header[0]), "")
		}
	}
	return nil
}

// CheckURL returns BAD_REQUEST if the URL that an option gives has a key that is not a placeholder.
func CheckURL(option, text string) error { return checkURL(option, text, false) }

// CheckWebhook is [CheckURL] for an address that is often its own key. Any long random part counts as one.
func CheckWebhook(option, text string) error { return checkURL(option, text, true) }

func checkURL(option, text string, random bool) error {
	u, err := url.Parse(strings.ReplaceAll(withHoles(placeholder.Request{URL: text}).URL, hole, "%00"))
	if err != nil {
		return nil //nolint:nilerr // The URL's user refuses it.
	}
	isRandom := func(part string) bool {
		return random && slices.ContainsFunc(longRun.FindAllString(part, -1), func(run string) bool {
			return strings.ContainsAny(run, "0123456789") && strings.Trim(run, "0123456789") != ""
		})
	}
	if u.User != nil {
		return errs.BadRequest.Errorf("%s has a user or a password, which would be stored in clear; leave them out", option).Because(reason)
	}
	if knownKey.MatchString(u.Path) || isRandom(u.Path) {
		return refuse("the path of "+option, " --place path")
	}
	for name, texts := range u.Query() {
		for _, text := range texts {
			if !strings.Contains(text, hole) && (isKey(name, text) || isRandom(text)) {
				return refuse("the query of "+option, " --place query")
			}
		}
	}
	return nil
}

func refuse(where, flags string) error {
	return errs.BadRequest.Errorf("%s looks like it has a key, which would be stored in clear; store the key with "+
		"`itx secrets set /secrets/NAME --origin ORIGIN%s`, and write getSecret(\"/secrets/NAME\") in its place", where, flags).Because(reason)
}

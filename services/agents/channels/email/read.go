package email

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/emersion/go-message"
	_ "github.com/emersion/go-message/charset" // Mail comes in many.
	"github.com/emersion/go-message/mail"
	"golang.org/x/net/html"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/services/agents/channels"
)

const (
	// ownPrefix starts the Message-ID of each mail that is sent. Its thread follows, so that a reply with no
	// References still finds it.
	ownPrefix     = "itx."
	maxReferences = 20
	maxNameBytes  = 500
	maxParts      = 100
	maxPartBytes  = 1 << 20
)

var (
	ownID = regexp.MustCompile(`^itx\.([0-9a-f]+)\.`)
	// What can go into a header or an SMTP command as it is.
	plainAddress = regexp.MustCompile("^[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]+@[A-Za-z0-9.-]+$")
	plainID      = regexp.MustCompile(`^[!-;=?-~]+$`)
)

func digest(text []byte) string {
	hash := sha256.Sum256(text)
	return hex.EncodeToString(hash[:10])
}

// read returns what a mail has for an agent. Automatic mail is ignored, since answering it could start a loop.
func read(raw []byte, self string) channels.Inbound {
	reader, err := mail.CreateReader(bytes.NewReader(bytes.TrimPrefix(raw, []byte("\uFEFF"))))
	if err != nil && !message.IsUnknownCharset(err) {
		return channels.Inbound{}
	}
	header := reader.Header
	from, err := header.AddressList("From")
	if err != nil || len(from) != 1 || len(header.Values("From")) != 1 || automatic(header, from[0].Address) {
		return channels.Inbound{}
	}
	if address := from[0].Address; len(address) > maxNameBytes || !plainAddress.MatchString(address) || strings.EqualFold(address, self) {
		return channels.Inbound{}
	}
	if forged(header) {
		return channels.Inbound{Sender: from[0].Address, Refused: "its Authentication-Results say that its sender is forged"}
	}
	ids := func(name string) []string {
		list, _ := header.MsgIDList(name) // Those before a malformed one will do.
		return slices.DeleteFunc(list, func(id string) bool { return len(id) > maxNameBytes || !plainID.MatchString(id) })
	}
	subject, _ := header.Subject() // One that cannot be decoded comes as it is.
	route := &agentsv1.Route{
		To: from[0].Address, Message: cmp.Or(ids("Message-Id")...), References: ids("References"),
		Subject: fmt.Sprintf("%.200s", strings.Join(strings.Fields(strings.ToValidUTF8(subject, "?")), " ")),
	}
	if len(route.GetReferences()) == 0 {
		route.References = ids("In-Reply-To")
	}
	id := cmp.Or(route.GetMessage(), digest(raw))
	route.Thread = digest([]byte(cmp.Or(cmp.Or(route.GetReferences()...), id)))
	for _, earlier := range route.GetReferences() {
		if own := ownID.FindStringSubmatch(earlier); own != nil {
			route.Thread = own[1]
		}
	}
	if extra := len(route.GetReferences()) - maxReferences; extra > 0 {
		route.References = slices.Delete(route.References, 1, 1+extra)
	}
	sender := strings.ToLower(from[0].Address)
	text, files := body(reader)
	return channels.Inbound{
		// Each sender has an agent of their own, so knowing a Message-ID does not let one into another's conversation.
		Thread: []string{digest([]byte(sender + " " + route.GetThread()))}, ID: digest([]byte(id)), StartsAgent: true, Route: route,
		Sender: sender, Names: []string{sender, "*" + sender[strings.IndexByte(sender, '@'):]},
		Text: "Subject: " + route.GetSubject() + "\n\n" + text, Files: files,
	}
}

// body returns a mail's plain text, or else the text of its HTML, and its files.
func body(reader *mail.Reader) (_ string, files []channels.File) {
	var plain, fromHTML string
	for range maxParts {
		part, err := reader.NextPart()
		if part == nil || err != nil && !message.IsUnknownCharset(err) {
			break
		}
		header, attached := part.Header.(*mail.AttachmentHeader)
		if inline, ok := part.Header.(*mail.InlineHeader); ok {
			header = &mail.AttachmentHeader{Header: inline.Header}
		}
		kind, _, _ := header.ContentType() // Without one it is plain text.
		data, _ := io.ReadAll(part.Body)   // What could be decoded will do.
		switch {
		case attached || !slices.Contains([]string{"text/html", "text/plain", ""}, kind):
			name, _ := header.Filename() // It may have none.
			files = append(files, channels.File{Name: name, MediaType: kind, Size: int64(len(data)), Data: data})
		case kind == "text/html" && fromHTML == "":
			fromHTML = textOf(data[:min(len(data), maxPartBytes)])
		case kind != "text/html" && len(plain) < maxPartBytes:
			plain += string(data)
		}
	}
	return strings.ReplaceAll(cmp.Or(strings.TrimSpace(plain), strings.TrimSpace(fromHTML)), "\r\n", "\n"), files
}

func textOf(markup []byte) string {
	var text strings.Builder
	hidden := false
	for tokens := html.NewTokenizer(bytes.NewReader(markup)); ; {
		switch kind := tokens.Next(); {
		case kind == html.ErrorToken:
			return text.String()
		case kind == html.TextToken && !hidden:
			text.Write(tokens.Text())
		case kind != html.TextToken:
			name, _ := tokens.TagName()
			hidden = kind == html.StartTagToken && slices.Contains([]string{"script", "style", "title"}, string(name))
			if slices.Contains([]string{"br", "p", "div", "li", "tr", "h1", "h2", "h3"}, string(name)) && !strings.HasSuffix(text.String(), "\n") {
				text.WriteByte('\n')
			}
		}
	}
}

package git

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
)

// The services of the protocol. gitprotocol-http(5), gitprotocol-pack(5) and gitprotocol-v2(5) specify them.
const (
	UploadPack  = "git-upload-pack"
	ReceivePack = "git-receive-pack"
)

// The lines that end a message, and a section of one.
const (
	flush     = "0000"
	delimiter = "0001"
)

const agent = "agent=itx"

// A message is lines that are being written. go-git's pktline lacks the delimiter of version 2.
type message struct{ bytes.Buffer }

func (m *message) line(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	fmt.Fprintf(&m.Buffer, "%04x%s\n", len(text)+len("0000\n"), text)
}

// mark writes a flush or a delimiter.
func (m *message) mark(packet string) { m.Buffer.WriteString(packet) } //nolint:staticcheck // It is the Buffer's, which cannot fail.

// lines writes a line for each hash.
func (m *message) lines(format string, hashes []Hash) {
	for _, hash := range hashes {
		m.line(format, hash)
	}
}

// maxLines bounds a section of a request.
const maxLines = 100_000

// cutLine returns the first line of some data, which is nil for a flush or a delimiter.
func cutLine(data []byte) (line, rest []byte, err error) {
	size, err := strconv.ParseUint(string(data[:min(len(data), 4)]), 16, 16)
	switch n := int(size); {
	case err != nil || len(data) < max(n, 4) || n == 2 || n == 3:
		return nil, nil, errs.BadRequest.Errorf("the message is not in git's protocol, or was cut short")
	case n < 2:
		return nil, data[4:], nil
	default:
		return data[4:n], data[n:], nil
	}
}

// section returns the lines before the next flush, and what follows that. Delimiters are left out.
func section(data []byte) (lines []string, rest []byte, err error) {
	for len(data) > 0 && !bytes.HasPrefix(data, []byte(flush)) {
		var line []byte
		if line, data, err = cutLine(data); err != nil {
			return nil, nil, err
		}
		if len(lines) == maxLines {
			return nil, nil, errs.LimitExceeded.Errorf("the message has over %d lines, which is the limit", maxLines)
		}
		if line != nil {
			lines = append(lines, strings.TrimSuffix(string(line), "\n"))
		}
	}
	return lines, bytes.TrimPrefix(data, []byte(flush)), nil
}

// oneLine returns an error as text that fits one line of the protocol.
func oneLine(err error) string {
	return strings.ReplaceAll(fmt.Sprintf("%.1000s", errs.From(err).Message), "\n", " ")
}

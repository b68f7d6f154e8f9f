package fetch

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
)

// rangeMargin is how much is fetched on each side of a range, so that a secret which crosses its edge is found.
// It is the hex of the longest secret.
const rangeMargin = 128 << 10

const unscrubbableRange errs.Reason = "partial-content"

// A byteRange is the one range that a request asks for. If first is negative, it is the last -first bytes.
type byteRange struct{ first, last int64 }

// widen returns the hop with its Range header widened by the margin, and the range that was asked for. It drops a
// header that has several ranges or is malformed, so that the server sends all.
func widen(h *hop) (*hop, *byteRange) {
	isRange := func(header [2]string) bool {
		return header[0] == "range" && strings.Contains(strings.ToLower(header[1]), "bytes")
	}
	at := slices.IndexFunc(h.headers, isRange)
	if at < 0 {
		return h, nil
	}
	asked := parseRange(h.headers[at][1])
	wide, request := *h, *h.Request
	wide.Request, request.headers = &request, slices.DeleteFunc(slices.Clone(h.headers), isRange)
	if asked == nil {
		return &wide, nil
	}
	text := fmt.Sprintf("bytes=%d-", max(asked.first-rangeMargin, 0))
	if asked.first < 0 {
		text = fmt.Sprintf("bytes=%d", asked.first-rangeMargin)
	} else if asked.last < math.MaxInt64 {
		text += strconv.FormatInt(asked.last+rangeMargin, 10)
	}
	request.headers = append(request.headers, [2]string{"range", text})
	return &wide, asked
}

func parseRange(text string) *byteRange {
	spec, inBytes := strings.CutPrefix(strings.ToLower(text), "bytes=")
	from, to, dashed := strings.Cut(strings.TrimSpace(spec), "-")
	first, firstErr := strconv.ParseUint(from, 10, 62)
	last, lastErr := strconv.ParseUint(to, 10, 62)
	switch {
	case !inBytes || !dashed:
	case from == "" && lastErr == nil && last > 0:
		return &byteRange{first: -int64(last)} //nolint:gosec // 62 bits.
	case firstErr == nil && to == "":
		return &byteRange{int64(first), math.MaxInt64} //nolint:gosec // 62 bits.
	case firstErr == nil && lastErr == nil && first <= last:
		return &byteRange{int64(first), int64(last)} //nolint:gosec // 62 bits.
	}
	return nil
}

// isPartial reports whether an answer has only some bytes of a resource. Other units, such as rows, cut no text.
func isPartial(answer *http.Response) bool {
	return strings.HasPrefix(strings.ToLower(answer.Header.Get("Content-Range")), "bytes") && answer.StatusCode/100 == 2 ||
		strings.Contains(strings.ToLower(answer.Header.Get("Content-Type")), "multipart/byteranges")
}

// narrow changes the head of a partial answer to that of the range that was asked for, and returns how many bytes
// of the body to skip and to keep. It keeps only bytes that have the margin, or an end of the resource, on each side.
// asked is nil if the caller asked in a way that could not be widened.
func narrow(answer *http.Response, asked *byteRange) (skip, keep int64, _ error) {
	var first, last, size int64
	refused := errs.Forbidden.Errorf("the response is a part of a resource, whose edges may cut a secret; ask for one range in a Range header, or for all").Because(unscrubbableRange)
	if _, err := fmt.Sscanf(answer.Header.Get("Content-Range"), "bytes %d-%d/%d", &first, &last, &size); err != nil {
		return 0, 0, refused
	}
	from, to := first, last
	if asked != nil {
		from, to = asked.first, min(asked.last, last)
		if asked.first < 0 {
			from, to = max(size+asked.first, 0), last
		}
	}
	if last < size-1 {
		to = min(to, last-rangeMargin)
	}
	switch {
	case from >= size:
		answer.StatusCode, answer.Status = http.StatusRequestedRangeNotSatisfiable, "416 Range Not Satisfiable"
		answer.Header.Set("Content-Range", fmt.Sprintf("bytes */%d", size))
		return 0, 0, nil
	case first > 0 && from < first+rangeMargin || first < 0 || to < from:
		return 0, 0, refused
	}
	answer.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, to, size))
	return from - first, to - from + 1, nil
}

// A section reads a part of another reader.
type section struct {
	source     io.Reader
	skip, keep int64
}

func (s *section) Read(p []byte) (int, error) {
	if s.keep == 0 {
		return 0, io.EOF
	}
	skipped, err := io.CopyN(io.Discard, s.source, s.skip)
	s.skip -= skipped
	n := 0
	if err == nil {
		n, err = s.source.Read(p[:min(int64(len(p)), s.keep)])
	}
	s.keep -= int64(n)
	if errors.Is(err, io.EOF) && s.keep > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

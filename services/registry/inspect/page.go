package inspect

import (
	"encoding/base64"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/dispatch"
)

// A page is a description that is being filled.
type page struct {
	*registryv1.DescribeResponse
	limit, bytes int
	last         dispatch.Place
}

// full is asked before each further entry. If that does not fit, it sets the page's cursor.
func (p *page) full() bool {
	if len(p.GetCapabilities()) < p.limit && p.bytes < pageBytes {
		return false
	}
	p.Next = base64.RawURLEncoding.EncodeToString([]byte(value.Of(p.last)))
	return true
}

func (p *page) add(entry *registryv1.Entry, at dispatch.Place) {
	p.Capabilities, p.bytes, p.last = append(p.Capabilities, entry), p.bytes+proto.Size(entry), at
}

func parseCursor(text string) (after dispatch.Place, _ error) {
	if text == "" {
		return after, nil
	}
	decoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || value.Value(decoded).Decode(&after) != nil || len(after.Path) == 0 {
		return after, errs.BadRequest.Errorf("after must be the `next` of an earlier page")
	}
	return after, nil
}

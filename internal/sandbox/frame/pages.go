package frame

import (
	"encoding/binary"
	"fmt"
	"strings"
)

// The pages of a stateful object's database. Their size is part of the stored format.
const (
	PageSize       = 4096
	PageNumberSize = 4
	MaxPages       = 1 << 30 / PageSize
	MaxReadPages   = 256
)

// JoinPages returns the field of a Write or a Stage frame: each page's number, from 0, and then its bytes.
func JoinPages[Page string | []byte](pages map[int]Page) string {
	var field strings.Builder
	field.Grow(len(pages) * (PageNumberSize + PageSize))
	for number, page := range pages {
		field.Write(binary.LittleEndian.AppendUint32(make([]byte, 0, PageNumberSize), uint32(number))) //nolint:gosec // Below MaxPages.
		field.Write([]byte(page))
	}
	return field.String()
}

// SplitPages adds the pages of a Write or a Stage frame to a map.
func (f Frame) SplitPages(into map[int]string) error {
	const size = PageNumberSize + PageSize
	field := f.Fields[0]
	if len(field)%size != 0 || f.ID > MaxPages || f.Ref > 1<<53 {
		return fmt.Errorf("%w: bad pages", ErrMalformed)
	}
	for ; field != ""; field = field[size:] {
		number := binary.LittleEndian.Uint32([]byte(field[:PageNumberSize]))
		if uint64(number) >= f.ID {
			return fmt.Errorf("%w: a page is past the end", ErrMalformed)
		}
		into[int(number)] = field[PageNumberSize:size]
	}
	return nil
}

// A Worker is the last field of a Load frame, as JSON.
type Worker struct {
	// Export names the class or the object that answers calls.
	Export string `json:"export"`
	// Props is JSON text.
	Props string `json:"props,omitzero"`
	// Object is set for a stateful object, to its id. It has Pages, and perhaps an Alarm in Unix milliseconds.
	Object string `json:"object,omitzero"`
	Pages  int    `json:"pages"`
	Alarm  int64  `json:"alarm"`
}

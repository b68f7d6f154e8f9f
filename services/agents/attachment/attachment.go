// Package attachment takes the files that come with a message or a script's result, and shows them to a model.
// An event has only a reference to one. Its data is a record of the agent's stream, and is deleted with it.
package attachment

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/model"
)

// The limits of the attachments of one message.
const (
	MaxCount = 20
	// MaxBytes bounds each, and MaxTotalBytes all together.
	MaxBytes      = 10 << 20
	MaxTotalBytes = 16 << 20
	// maxShownBytes is how much of a text file is in the prompt.
	maxShownBytes = 64 << 10
)

var (
	images    = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}
	textTypes = regexp.MustCompile(`^text/|[/+](json|x-ndjson|xml|(x-)?yaml|toml|javascript|typescript|sql|x-sh|csv)$|^message/rfc822$`)
)

// IsMedia reports whether a media type is one that providers take as an image or a document.
func IsMedia(mediaType string) bool {
	return mediaType == model.PDF || slices.Contains(images, mediaType)
}

// Check returns attachments with a name and a plain media type each, or an error if they are over the limits.
func Check(given []*agentsv1.Attachment) (checked []*agentsv1.Attachment, _ error) {
	total := 0
	for i, a := range given {
		mediaType, parameters, err := mime.ParseMediaType(a.GetMediaType())
		total += len(a.GetData())
		switch {
		case err != nil || !strings.Contains(mediaType, "/"):
			return nil, errs.BadRequest.Errorf(`attachments[%d].mediaType is %.80q, and must be such as "image/png", "application/pdf" or "text/plain"`, i, a.GetMediaType())
		case i == MaxCount || len(a.GetData()) > MaxBytes || total > MaxTotalBytes:
			return nil, errs.LimitExceeded.Errorf("attachments[%d] is over the limit: a message may have %d attachments, of %d MiB each and %d MiB together",
				i, MaxCount, MaxBytes>>20, MaxTotalBytes>>20)
		}
		// Mail and chat clients mislabel images, and a provider refuses one whose data is of another type.
		if sniffed := http.DetectContentType(a.GetData()); IsMedia(sniffed) && !textTypes.MatchString(mediaType) {
			mediaType = sniffed
		}
		if charset := parameters["charset"]; charset != "" && textTypes.MatchString(mediaType) {
			mediaType = mime.FormatMediaType(mediaType, map[string]string{"charset": charset})
		}
		name := cmp.Or(fmt.Sprintf("%.256s", strings.ToValidUTF8(a.GetName(), "\uFFFD")), fmt.Sprint("attachment-", i+1))
		checked = append(checked, &agentsv1.Attachment{Name: name, MediaType: mediaType, Data: a.GetData()})
	}
	return checked, nil
}

// Key returns the key of the record that has an attachment of the agent at a path.
func Key(path, id string) string { return streampath.Record(path, "attachment/"+id) }

func refOf(a *agentsv1.Attachment) *agentsv1.AttachmentRef {
	sum := sha256.Sum256(a.GetData())
	return &agentsv1.AttachmentRef{Id: hex.EncodeToString(sum[:]), Name: a.GetName(), MediaType: a.GetMediaType(), Size: int64(len(a.GetData()))}
}

// Pack checks attachments for the agent at a path, and returns their references and the records to commit with those.
func Pack(path string, given []*agentsv1.Attachment) (refs []*agentsv1.AttachmentRef, records []*streamsv1.Record, _ error) {
	checked, err := Check(given)
	for _, a := range checked {
		ref := refOf(a)
		if !slices.ContainsFunc(refs, func(other *agentsv1.AttachmentRef) bool { return other.GetId() == ref.GetId() }) {
			records = append(records, &streamsv1.Record{Key: Key(path, ref.GetId()), Value: a.GetData()})
		}
		refs = append(refs, ref)
	}
	return refs, records, err
}

// Size returns about how many bytes of text an attachment counts for in a prompt.
func Size(ref *agentsv1.AttachmentRef) int {
	const label = 200
	switch {
	case !IsShown(ref):
		return label
	case IsMedia(ref.GetMediaType()):
		return label + model.MediaSize(ref.GetMediaType(), int(ref.GetSize()))
	}
	return label + int(min(ref.GetSize(), maxShownBytes))
}

// IsShown reports whether a model is given an attachment's data, and not only told of it.
func IsShown(ref *agentsv1.AttachmentRef) bool {
	mediaType, _, _ := strings.Cut(ref.GetMediaType(), ";")
	return !ref.GetWithheld() && (IsMedia(mediaType) && ref.GetSize() > 0 || textTypes.MatchString(mediaType))
}

// Show adds an attachment to a message. data is nil for one that is not shown. A stored one can be read by a script.
func Show(m *model.Message, ref *agentsv1.AttachmentRef, data []byte) {
	label := fmt.Sprintf("[Attachment %q, %s, %d bytes", ref.GetName(), ref.GetMediaType(), ref.GetSize())
	var byScript string
	if ref.GetId() != "" {
		byScript = fmt.Sprintf(" A script gets its bytes from itx.agent.attachment(%q).", ref.GetId())
	}
	switch {
	case data == nil && ref.GetSize() > 0:
		label += ". You cannot read it here." + byScript + "]"
	case IsMedia(ref.GetMediaType()) && len(data) > 0:
		label += "." + byScript + "]"
		m.Media = append(m.Media, &agentsv1.Attachment{Name: ref.GetName(), MediaType: ref.GetMediaType(), Data: data})
	default:
		text := decode(ref.GetMediaType(), data)
		if len(text) > maxShownBytes && ref.GetId() != "" {
			text, label = text[:maxShownBytes], label+", of which this is the start"
		}
		label += "." + byScript + "]\n" + strings.ToValidUTF8(text, "\uFFFD") + "\n[End of the attachment]"
	}
	m.Text = strings.TrimPrefix(m.Text+"\n\n"+label, "\n\n")
}

// ShowUnstored checks attachments, and adds them to a message. With media false, images and PDFs are only named.
func ShowUnstored(m *model.Message, given []*agentsv1.Attachment, media bool) error {
	checked, err := Check(given)
	for _, a := range checked {
		ref := &agentsv1.AttachmentRef{Name: a.GetName(), MediaType: a.GetMediaType(), Size: int64(len(a.GetData())), Withheld: !media && IsMedia(a.GetMediaType())}
		if !IsShown(ref) {
			a.Data = nil
		}
		Show(m, ref, a.GetData())
	}
	return err
}

func decode(mediaType string, data []byte) string {
	_, parameters, _ := mime.ParseMediaType(mediaType) // It has been checked.
	if named, err := htmlindex.Get(parameters["charset"]); err == nil {
		data, _, _ = transform.Bytes(unicode.BOMOverride(named.NewDecoder()), data) // A decoder replaces what it cannot read.
	} else {
		data = textfile.Decode(data)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

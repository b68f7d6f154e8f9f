package attachment

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

const png = "\x89PNG\r\n\x1a\n...."

func TestATextFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	for data, mediaType := range map[string]string{
		"é\n1": "text/csv", "\uFEFFé\r\n1": "TEXT/CSV; charset=utf-8", "\xff\xfe\xe9\x00\n\x001\x00": "application/json", "\xe9\r\n1": "text/plain; charset=iso-8859-1",
	} {
		var m model.Message
		require.NoError(t, ShowUnstored(&m, []*agentsv1.Attachment{{MediaType: mediaType, Data: []byte(data)}}, true))
		assert.Contains(t, m.Text, "]\né\n1\n[End", mediaType)
	}
}

func TestWhatAModelCannotReadIsNamed(t *testing.T) {
	given := []*agentsv1.Attachment{{Name: "a.zip", MediaType: "application/zip", Data: []byte("PK")}, {Name: "b.jpg", MediaType: "image/jpeg", Data: []byte(png)}}
	var m, blind model.Message
	require.NoError(t, ShowUnstored(&m, given, true))
	assert.Contains(t, m.Text, `"a.zip", application/zip, 2 bytes. You cannot read it`)
	require.Len(t, m.Media, 1)
	assert.Equal(t, "image/png", m.Media[0].GetMediaType(), "the data says what an image is")
	require.NoError(t, ShowUnstored(&blind, given, false))
	assert.Equal(t, 2, strings.Count(blind.Text, "You cannot read it"))
}

func TestAttachmentsHaveLimits(t *testing.T) {
	large := &agentsv1.Attachment{MediaType: "text/plain", Data: make([]byte, MaxBytes)}
	for _, given := range [][]*agentsv1.Attachment{{large, large}, slices.Repeat([]*agentsv1.Attachment{{MediaType: "text/plain"}}, MaxCount+1)} {
		_, err := Check(given)
		assert.True(t, errs.Is(err, errs.LimitExceeded))
	}
	_, err := Check([]*agentsv1.Attachment{{MediaType: "png"}})
	assert.ErrorContains(t, err, "attachments[0].mediaType")
}

func TestFilesAreTakenOutOfAResult(t *testing.T) {
	bytes, encoded := value.OfBytes([]byte(png)), base64.StdEncoding.EncodeToString([]byte(png))
	rest, found := Extract(value.Value(fmt.Sprintf(`{"a":{"name":"n","mediaType":"text/plain","data":%s},"b":[%s,{"type":"image","mimeType":"image/png","data":%q}],"c":%s}`,
		value.OfBytes([]byte("hi")), bytes, encoded, value.OfBytes([]byte("other")))))
	assert.JSONEq(t, fmt.Sprintf(`{"a":"[attachment 1]","b":["[attachment 2]","[attachment 3]"],"c":%s}`, value.OfBytes([]byte("other"))), string(rest))
	require.Len(t, found, 3)
	assert.Equal(t, []string{"hi", png, png}, []string{string(found[0].GetData()), string(found[1].GetData()), string(found[2].GetData())})
}

package mcpserver

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/value"
)

// maxMediaBytes bounds the base64 of the images and sounds in one reply.
const maxMediaBytes = 5 << 20

// liftMedia takes MCP's image and audio blocks out of a result, wherever they are, so that a client gets them as
// content that its model can see. Each leaves behind its number among them.
func liftMedia(result value.Value) (rest value.Value, media []mcp.Content) {
	if !strings.Contains(string(result), `"mimeType"`) {
		return result, nil
	}
	var kept strings.Builder
	done, room := 0, maxMediaBytes
	var walk func(part gjson.Result, depth int)
	walk = func(part gjson.Result, depth int) {
		const maxDepth = 8
		if part.Type != gjson.JSON || depth > maxDepth {
			return
		}
		if block, data := blockOf(part, room); block != nil {
			media, room = append(media, block), room-len(data.Str)
			fmt.Fprintf(&kept, `%s"(attachment %d of this reply)"`, result[done:data.Index], len(media))
			done = data.Index + len(data.Raw)
			return
		}
		for _, child := range part.ForEach {
			walk(child, depth+1)
		}
	}
	walk(gjson.Parse(string(result)), 0)
	return value.Value(kept.String()) + result[done:], media
}

// blockOf returns a part as content, and its member that has the data, if it is a block whose data fits in room.
func blockOf(part gjson.Result, room int) (mcp.Content, gjson.Result) {
	kind, data := part.Get("type").Str, part.Get("data")
	mimeType := part.Get("mimeType").Str
	if kind != "image" && kind != "audio" || !strings.HasPrefix(mimeType, kind+"/") || data.Str == "" || len(data.Str) > room {
		return nil, data
	}
	switch decoded, err := base64.StdEncoding.DecodeString(data.Str); {
	case err != nil:
		return nil, data
	case kind == "image":
		return &mcp.ImageContent{Data: decoded, MIMEType: mimeType}, data
	default:
		return &mcp.AudioContent{Data: decoded, MIMEType: mimeType}, data
	}
}

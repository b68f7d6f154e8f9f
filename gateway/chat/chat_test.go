package chat_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"

	"github.com/itx/itx/gateway/chat"
	"github.com/itx/itx/gateway/door/doortest"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/rpc"
)

// services keep the last message, and lose their replica once in the middle of each reply.
type services struct {
	registryv1.UnimplementedKeyringServiceServer
	agentsv1.UnimplementedConversationServiceServer
	sent *agentsv1.SendChatRequest
}

func (*services) AdmitChat(context.Context, *registryv1.AdmitChatRequest) (*registryv1.AdmitChatResponse, error) {
	return new(registryv1.AdmitChatResponse), nil
}

func (s *services) SendChat(_ context.Context, r *agentsv1.SendChatRequest) (*agentsv1.SendChatResponse, error) {
	s.sent = r
	return &agentsv1.SendChatResponse{Reply: "reply-1"}, nil
}

func (*services) FollowChat(r *agentsv1.FollowChatRequest, stream grpc.ServerStreamingServer[agentsv1.FollowChatResponse]) error {
	all := []*agentsv1.ReplyChange{
		{Kind: agentsv1.ReplyChange_KIND_BEGIN, Part: "2"},
		{Kind: agentsv1.ReplyChange_KIND_TEXT, Part: "2", Text: "One,\n"},
		{Kind: agentsv1.ReplyChange_KIND_TEXT, Part: "2", Text: "two."},
		{Kind: agentsv1.ReplyChange_KIND_END, Part: "2"},
	}
	if seen := len(r.GetSeen()); seen > 0 {
		return stream.Send(&agentsv1.FollowChatResponse{Reply: &agentsv1.ConversationMessage{Id: r.GetReply(), Ending: "answered"}, Changes: all[seen:]})
	}
	if err := stream.Send(&agentsv1.FollowChatResponse{Reply: &agentsv1.ConversationMessage{Id: r.GetReply()}, Changes: all[:2]}); err != nil {
		return err
	}
	return errs.Unavailable.Errorf("the replica has gone")
}

func open(t *testing.T) (*services, http.Handler) {
	s, mux := new(services), http.NewServeMux()
	env, _ := doortest.Env(t,
		rpc.Service{Desc: &registryv1.KeyringService_ServiceDesc, Impl: s, Internal: true},
		rpc.Service{Desc: &agentsv1.ConversationService_ServiceDesc, Impl: s, Internal: true})
	chat.Handle(mux, env)
	return s, mux
}

func message(parts string) string { return `{"id":"1","role":"user","parts":[` + parts + `]}` }

const hello = `{"type":"text","text":"hello"}`

func TestAReplyIsOneStreamThoughItsReplicaIsLost(t *testing.T) {
	_, handler := open(t)
	w := doortest.Do(handler, "POST /chat", `{"message":`+message(hello)+`}`, doortest.Bearer)
	assert.Equal(t, "v1", w.Header().Get("X-Vercel-Ai-Ui-Message-Stream"))
	var chunks []string
	for line := range strings.Lines(w.Body.String()) {
		if data, ok := strings.CutPrefix(line, "data: {"); ok {
			chunk := gjson.Parse("{" + data)
			chunks = append(chunks, chunk.Get("type").Str+" "+chunk.Get("messageId").Str+chunk.Get("delta").Str+chunk.Get("finishReason").Str)
		}
	}
	assert.Equal(t, []string{"start reply-1", "text-start ", "text-delta One,\n", "text-delta two.", "text-end ", "finish stop"}, chunks)
	assert.True(t, strings.HasSuffix(w.Body.String(), "data: [DONE]\n\n"), w.Body.String())
}

func TestOnlyTheLastMessageIsRead(t *testing.T) {
	for body, want := range map[string]string{
		`{"id":"c","trigger":"submit-message","messages":[{"role":"system"},7,` + message(hello) + `]}`: "hello",
		"\uFEFF" + `{"message":` + message(hello+","+hello) + "}\r\n":                                   "hello\n\nhello",
		`{"message":` + message(`{"type":"text","text":"cut \ud83d"}`) + `}`:                            "cut \uFFFD",
	} {
		s, handler := open(t)
		require.Equal(t, http.StatusOK, doortest.Do(handler, "POST /chat", body, doortest.Bearer).Code, body)
		assert.Equal(t, []string{"1", want}, []string{s.sent.GetId(), s.sent.GetText()})
	}
}

func TestFilesComeAsDataURLs(t *testing.T) {
	s, handler := open(t)
	doortest.Do(handler, "POST /chat", `{"message":`+message(`
		{"type":"file","filename":"a.png","mediaType":"image/png","url":"data:application/octet-stream;base64,+/8="},
		{"type":"file","mediaType":"","url":"data:text/plain;charset=utf-8,a%20b+c"},
		{"type":"file","url":"data:;base64,"}`)+`}`, doortest.Bearer)
	var files []string
	for _, file := range s.sent.GetAttachments() {
		files = append(files, file.GetName()+"|"+file.GetMediaType()+"|"+string(file.GetData()))
	}
	assert.Equal(t, []string{"a.png|image/png|\xfb\xff", "|text/plain;charset=utf-8|a b+c", "|application/octet-stream|"}, files)
}

func TestABadMessageIsRefusedWithItsCause(t *testing.T) {
	for _, c := range [][2]string{
		{``, "cannot be read"},
		{`{"messages":{}}`, "must be an array"},
		{`{"messages":[` + message(hello), "cannot be read"},
		{`{"messages":[]}`, "no last message"},
		{`{"messages":[{"role":"user","content":"hello"}]}`, "no last message with parts"},
		{`{"messages":[` + message(hello) + `,{"role":"assistant","parts":[` + hello + `]}]}`, `the role "assistant"`},
		{`{"message":` + message(`{"type":"data-approval","data":{"state":"ended"}}`) + `}`, `parts[0] has the type "data-approval"`},
		{`{"message":` + message(`{"type":"file","url":"https://example.com/a,b.png"}`) + `}`, "parts[0].url must be a whole data: URL"},
		{`{"message":` + message(`{"type":"file","url":"data:image/png;base64,???"}`) + `}`, "parts[0].url must be a whole data: URL"},
	} {
		s, handler := open(t)
		w := doortest.Do(handler, "POST /chat", c[0], doortest.Bearer, "Origin: https://shop.example")
		assert.Equal(t, http.StatusBadRequest, w.Code, c[0])
		assert.Contains(t, gjson.Get(w.Body.String(), "message").Str, c[1])
		assert.Equal(t, "https://shop.example", w.Header().Get("Access-Control-Allow-Origin"), "the page must be able to read the error")
		assert.Nil(t, s.sent)
	}
}

func TestAMessageHasALimit(t *testing.T) {
	s, handler := open(t)
	w := doortest.Do(handler, "POST /chat", `{"messages":["`+strings.Repeat("a", limits.MessageBytes), doortest.Bearer)
	assert.Equal(t, http.StatusTooManyRequests, w.Code)
	assert.Contains(t, w.Body.String(), "32 MiB for a message")
	assert.Nil(t, s.sent)
}

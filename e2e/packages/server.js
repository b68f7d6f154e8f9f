// Stands in for the APIs that the packages call.

import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const chunk = (delta, finish_reason = null) => ({ id: "1", model: "m", choices: [{ index: 0, delta, finish_reason }] });
const OPENAI = [chunk({ role: "assistant", content: "Hé" }), chunk({ content: "llo" }), chunk({}, "stop")];
const ANTHROPIC = [
  { type: "message_start", message: { id: "1", role: "assistant", content: [], usage: { input_tokens: 1 } } },
  { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
  ...["Hé", "llo"].map((text) => ({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } })),
  { type: "content_block_stop", index: 0 },
  { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: 2 } },
  { type: "message_stop" },
];

export const server = createServer(async (request, response) => {
  const { url, headers } = request;
  const body = await buffer(request);
  const json = (status, value, more) =>
    response.writeHead(status, { "content-type": "application/json", ...more }).end(JSON.stringify(value));
  const events = (list, last) => {
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (const event of list)
      response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`);
    response.end(last);
  };
  if (!(headers.authorization ?? headers["x-api-key"])?.endsWith("key")) return json(401, {});
  switch (url) {
    case "/openai/chat/completions":
      return events(OPENAI, "data: [DONE]\n\n");
    case "/anthropic/v1/messages":
      return events(ANTHROPIC);
    case "/openai/files": {
      const form = await new Response(body, { headers }).formData();
      return json(200, {
        filename: form.get("file").name,
        text: await form.get("file").text(),
        purpose: form.get("purpose"),
      });
    }
    case "/github/repos/o/r/issues":
      return json(200, [{ number: 1 }], { link: `<http://${headers.host}${url}?page=2>; rel="next"` });
    case "/github/repos/o/r/issues?page=2":
      return json(200, [{ number: 2 }]);
  }
  json(404, { message: "Not Found" });
});

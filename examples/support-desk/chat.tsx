// The web chat: the AI SDK's own useChat, given a URL and a chat token.

import { Chat, useChat } from "@ai-sdk/react";
import { DefaultChatTransport, type UIMessage } from "ai";
import { type SubmitEvent, useEffect } from "react";
import { createRoot } from "react-dom/client";

type Message = UIMessage<unknown, { approval: { state: "waiting" | "ended" } }>;

const root = createRoot(document.getElementById("chat") as HTMLElement);
const session = await fetch(`session${location.search}`, { method: "POST" });
const { api, token, message: refusal } = await session.json();
const headers = { authorization: `Bearer ${token}` };
const chat = new Chat<Message>({ transport: new DefaultChatTransport({ api, headers }) });
let version = "";

/** Loads the conversation, and again whenever it changes: the agent also speaks after an approval, and days later. */
async function follow(signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    try {
      const response = await fetch(`${api}?wait`, { headers: { ...headers, "if-none-match": version }, signal });
      if (response.status === 304) continue;
      if (response.status === 401) return root.render(<p role="alert">Your session has ended. Reload the page.</p>);
      if (!response.ok) throw new Error(response.statusText);
      chat.messages = await response.json();
      version = response.headers.get("etag") ?? "";
      await chat.resumeStream();
    } catch {
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
}

/** An error of itx's has JSON as its text. */
function explain(error: Error): string {
  try {
    return JSON.parse(error.message).message;
  } catch {
    return "The connection was lost.";
  }
}

function Part({ part }: { part: Message["parts"][number] }) {
  switch (part.type) {
    case "text":
      return !part.providerMetadata?.itx?.withdrawn && <p>{part.text}</p>;
    case "file":
      return <p className="note">Attached: {part.filename}</p>;
    case "data-approval":
      return part.data.state === "waiting" && <p className="note">Waiting for approval</p>;
  }
}

function Desk() {
  const { messages, sendMessage, status, error, stop } = useChat({ chat });
  const busy = status === "submitted" || status === "streaming";

  useEffect(() => {
    const following = new AbortController();
    if (!busy) follow(following.signal);
    return () => following.abort();
  }, [busy]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: it scrolls for each change of the messages.
  useEffect(() => void scrollTo(0, document.body.scrollHeight), [messages]);

  async function send(event: SubmitEvent<HTMLFormElement>): Promise<void> {
    event.preventDefault();
    const form = event.currentTarget;
    const sent = sendMessage({ text: form.text.value, files: form.files.files });
    form.reset();
    await sent;
  }

  /** useChat's stop only hangs up, as a reload does, and the agent would go on. */
  async function stopAgent(): Promise<void> {
    await fetch(`${api}/stop`, { method: "POST", headers }).finally(stop);
  }

  return (
    <>
      <div role="log" aria-busy={busy}>
        {messages.map(({ id, role, parts }) => (
          <article key={id} className={role} aria-label={role === "user" ? "You" : "Support"}>
            {parts.map((part, i) => (
              // biome-ignore lint/suspicious/noArrayIndexKey: parts are only added, at the end.
              <Part key={i} part={part} />
            ))}
          </article>
        ))}
      </div>
      {error && <p role="alert">{explain(error)}</p>}
      <form onSubmit={send}>
        <input name="text" aria-label="Message" placeholder="What are my orders?" autoComplete="off" required />
        <input name="files" aria-label="Attachments" type="file" multiple />
        <button type="submit" disabled={busy}>
          Send
        </button>
        <button type="button" disabled={!busy} onClick={stopAgent}>
          Stop
        </button>
      </form>
    </>
  );
}

root.render(session.ok ? <Desk /> : <p role="alert">{refusal}</p>);

import { post } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { el, h } from "../ui/dom.ts";
import { draft } from "../ui/draft.ts";
import { icon } from "../ui/icons.ts";
import { acting, iconButton } from "../ui/parts.ts";
import { Store } from "../ui/store.ts";
import { choose, chosenFiles, encode } from "./attachments.ts";
import type { Catalog } from "./catalog.ts";

/** Files that were chosen and not sent, by agent. They last as long as the project is open. */
const unsent = new WeakMap<Catalog, Record<string, Store<File[]>>>();

function filesFor(catalog: Catalog, url: string) {
  const all = unsent.get(catalog) ?? {};
  unsent.set(catalog, all);
  all[url] ??= new Store<File[]>([]);
  return all[url];
}

interface Options {
  /** Whether the agent has work under way. */
  working: Store<boolean>;
  stop(): unknown;
  sent(): void;
}

/** Where a message is written. While the agent works, it can be stopped, or interrupted with what is written. */
export function composer({ catalog }: Place, url: string, signal: AbortSignal, { working, stop, sent }: Options) {
  const field = h("textarea", { "aria-label": "Message", rows: 1, placeholder: "Write to the agent" });
  const message = draft(url, field);
  const files = filesFor(catalog, url);
  const hasMessage = () => field.value.trim() !== "" || files.value.length > 0;

  const send = (interrupt: boolean) =>
    acting(async () => {
      if (!hasMessage()) return;
      const sending = files.value;
      const write = async (text: string, idempotencyKey: string) => {
        const attachments = await Promise.all(sending.map(encode));
        await post(`${url}:message`, { text: text.trim(), attachments, interrupt, idempotencyKey });
      };
      await message.send(
        write,
        sending.map(({ name, size, lastModified }) => [name, size, lastModified]),
      );
      files.value = files.value.filter((file) => !sending.includes(file));
      field.focus();
      sent();
    });
  const submit = send(false);
  const halting = (label: string, title: string, onclick: () => unknown) =>
    h("button.halt", { title, onclick }, icon("stop"), el("span", label));
  const interrupt = halting("Interrupt", "Ends the work under way, and sends what you have written", send(true));
  const halt = halting("Stop", "Ends the work under way", stop);
  function offer() {
    interrupt.hidden = !working.value || !hasMessage();
    halt.hidden = !working.value || hasMessage();
  }
  working.watch(signal, offer);
  files.watch(signal, offer);

  const picker = h("input", { type: "file", multiple: true, hidden: true, "aria-label": "Files" });
  picker.onchange = () => {
    choose(files, picker.files ?? []);
    picker.value = "";
  };
  function take(event: Event, given: DataTransfer | null) {
    // What is copied from a spreadsheet has a picture of itself too.
    if (!given?.files.length || given.types.includes("text/plain")) return;
    event.preventDefault();
    choose(files, given.files);
  }
  field.oninput = offer;
  field.onpaste = (event) => take(event, event.clipboardData);
  field.ondrop = (event) => take(event, event.dataTransfer);
  field.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  };
  const attach = iconButton("attach", "Attach files", () => picker.click());
  const buttons = [attach, picker, halt, interrupt, h("button.primary", { onclick: submit }, "Send")];
  return el("div.compose", chosenFiles(files, signal), el("div.composer.line", field, buttons));
}

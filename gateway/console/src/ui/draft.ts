import { type Attempt, attemptAt } from "../api/attempt.ts";
import { keptInTab } from "../api/kept.ts";

/** Makes a field's text outlast leaving the page. The name says whose it is, such as an agent's URL. */
export function draft(name: string, field: HTMLTextAreaElement | HTMLInputElement) {
  const text = keptInTab(`draft/${name}`, "");
  const attempt = keptInTab<Attempt | undefined>(`attempt/${name}`, undefined);
  field.value = text.value;
  field.addEventListener("input", () => {
    text.value = field.value;
    // The same words, typed anew, are another message.
    if (!field.value) attempt.value = undefined;
  });
  return {
    /**
     * Writes the text, and then takes it out of the field. Until a write succeeds, the same text has the same
     * idempotency key, also after a reload. `extras` is the rest of what is written, such as attachments' names.
     */
    async send<T>(write: (text: string, key: string) => Promise<T>, extras?: unknown) {
      const typed = field.value;
      const now = attemptAt(JSON.stringify([typed.trim(), extras]), attempt.value);
      attempt.value = now;
      const result = await write(typed, now.key);
      const unsent = (all: string) => (all.startsWith(typed) ? all.slice(typed.length) : all);
      [attempt.value, text.value, field.value] = [undefined, unsent(text.value), unsent(field.value)];
      return result;
    },
  };
}

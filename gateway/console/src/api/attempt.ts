/** A write that was sent, and is not known to have arrived. */
export interface Attempt {
  content: string;
  /** Its idempotency key. */
  key: string;
}

/** Returns the last attempt if this one repeats it, and otherwise one with a new key. */
export const attemptAt = (content: string, last?: Attempt): Attempt =>
  last?.content === content
    ? last
    : // Only a secure context has randomUUID.
      { content, key: `console-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}` };

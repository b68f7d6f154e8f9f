// A session is a cookie and a key. Every port of the host gets the cookie, and only this origin has the key.

const NAME = "itx-session-key";

export const sessionKey = () => localStorage.getItem(NAME) ?? "";

export const keepSessionKey = (key: string) => localStorage.setItem(NAME, key);

export const forgetSessionKey = () => localStorage.removeItem(NAME);

/** Calls `changed` when another tab signs in or out. */
export const onSessionChange = (changed: () => void) =>
  addEventListener("storage", ({ key }) => key === NAME && changed());

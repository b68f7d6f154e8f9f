const KEY = "repl-history";
const LENGTH = 200;

export const readHistory = (): string[] => JSON.parse(localStorage.getItem(KEY) ?? "[]");

/** Keeps an entry in this browser, unless it may hold a secret. */
export function remember(entry: string) {
  if (entry.length > 10_000 || /\bsecrets\W+set\b|\bchannels\W+connect\b|\bitx_\w{20}/.test(entry)) return;
  localStorage.setItem(KEY, JSON.stringify([...readHistory().filter((old) => old !== entry), entry].slice(-LENGTH)));
}

export const forgetHistory = () => localStorage.removeItem(KEY);

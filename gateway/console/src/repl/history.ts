import { keptInBrowser } from "../api/kept.ts";

const LENGTH = 200;

const history = keptInBrowser<string[]>("repl/history", []);

// The first release kept entries here, for whoever signed in next.
localStorage.removeItem("repl-history");

const MAY_HAVE_KEY =
  /\b(secrets\W+(set|connect)|channels\W+connect|admin\W+(apply|createContext)|clientSecret)\b|\bitx_\w{20}/;

export const readHistory = () => history.value;

/** Keeps an entry for the person who is signed in, unless it may hold a secret. */
export function remember(entry: string) {
  if (entry.length > 10_000 || MAY_HAVE_KEY.test(entry)) return;
  history.value = [...history.value.filter((old) => old !== entry), entry].slice(-LENGTH);
}

// What the browser keeps for whoever is signed in, and for nobody after them.

const PREFIX = "kept:";
const OWNER = `${PREFIX}owner`;

interface Kept<T> {
  value: T;
}

function keptIn<T>(storage: Storage, name: string, initial: T): Kept<T> {
  const key = `${PREFIX}/${name}`;
  return {
    get value() {
      const text = storage.getItem(key);
      return text === null ? initial : JSON.parse(text);
    },
    set value(value) {
      const text = JSON.stringify(value);
      storage.removeItem(key);
      try {
        if (text !== JSON.stringify(initial)) storage.setItem(key, text);
      } catch {
        // The storage is full. What is on the page still works, and is not kept.
      }
    },
  };
}

/** A JSON value that outlasts leaving a page and reloading it. Each tab has its own. */
export const keptInTab = <T>(name: string, initial: T) => keptIn(sessionStorage, name, initial);

/** A JSON value that all tabs share, and that outlasts them. */
export const keptInBrowser = <T>(name: string, initial: T) => keptIn(localStorage, name, initial);

/** Says who is signed in, or with "" that they have signed out, and forgets what was kept for anyone else. */
export function keepFor(owner: string) {
  for (const storage of [sessionStorage, localStorage]) {
    if (storage.getItem(OWNER) === owner) continue;
    for (const key of Object.keys(storage)) if (key.startsWith(PREFIX)) storage.removeItem(key);
    storage.setItem(OWNER, owner);
  }
}

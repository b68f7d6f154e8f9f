import { poll } from "../api/live.ts";
import type { Place } from "../place.ts";
import { type Child, el, fill, h } from "../ui/dom.ts";
import { number } from "../ui/format.ts";
import { failure } from "../ui/parts.ts";
import { filterField } from "../ui/split.ts";
import { table } from "../ui/table.ts";
import { allSecrets, type Labelled, labelled } from "./api.ts";
import { actionsCell } from "./cells.ts";

const LISTED = 300;

interface Listing {
  what: string;
  includes(secret: Labelled): boolean;
  columns: Record<string, (secret: Labelled) => Child>;
  whenEmpty: Node;
}

/** A table of some of the secrets of a project and of all its contexts, with a filter. */
export function secretsTable(place: Place, { what, includes, columns, whenEmpty }: Listing) {
  let all: Labelled[] = [];
  const [filter, note, nothing] = [filterField(what, draw), h("p.note"), h("div")];
  const { element, show } = table<Labelled>({
    keyOf: ({ absolutePath }) => absolutePath,
    columns: { ...columns, Actions: (secret) => actionsCell(place, secret, refresh) },
    whenEmpty: nothing,
  });
  function draw() {
    const query = filter.value.trim().toLowerCase();
    const found = all.filter(({ path, owner = "", origins }) =>
      `${path} ${owner} ${origins}`.toLowerCase().includes(query),
    );
    filter.hidden = all.length === 0;
    fill(nothing, all.length === 0 ? whenEmpty : el("p.note", `No ${what} match.`));
    fill(note, found.length > LISTED && `And ${number(found.length - LISTED)} more. Filter to find one.`);
    show(found.slice(0, LISTED));
  }
  filter.hidden = true;
  const refresh: () => void = poll(place.signal, {
    read: () => labelled(place.project, allSecrets(place.project)),
    fail: (error) => fill(element, failure(error)),
    show(secrets) {
      all = secrets.filter(includes);
      draw();
    },
  });
  return { content: [filter, element, note], refresh };
}

import type { Run } from "itx";
import { contextLink } from "../access/names.ts";
import { get } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { runDetail } from "../runs/detail.ts";
import { filterIn, runFilters } from "../runs/filters.ts";
import { askerOf, runBadge, titleOf, took } from "../runs/state.ts";
import { exact, mono } from "../ui/code.ts";
import { el, fill, h } from "../ui/dom.ts";
import { clip, when } from "../ui/format.ts";
import { button, empty, muted, page, strong } from "../ui/parts.ts";
import { liveTable } from "../ui/table.ts";

const PAGE = 50;
const MOST = 1000;

function runList(place: Place) {
  const { url, link, signal, item } = place;
  let limit = PAGE;
  let reread = () => {};
  const filters = runFilters(place, () => {
    limit = PAGE;
    reread();
  });
  const linked = filterIn(item.value);
  if (linked) {
    filters.set(linked);
    // The fields now say what is listed, and may be changed.
    location.replace(link("runs"));
  } else filters.restore();

  const older = button("Show older runs", () => {
    limit += 2 * PAGE;
    reread();
  });
  const note = h("p.note");
  const advice = "Each script is listed here with its calls, whether an agent, an MCP client or a person ran it.";
  const none = empty("runs", "Nothing has run yet", advice);
  async function read() {
    const { runs } = await get<{ runs: Run[] }>(`${url}/runs`, { ...filters.query(), limit: limit + 1 });
    const more = runs.length > limit;
    [older.hidden, none.hidden] = [!more || limit >= MOST, !filters.isEmpty()];
    fill(note, more && older.hidden && "Filter by time for older runs.", none.hidden && !runs[0] && "No run matches.");
    return runs.slice(0, limit);
  }
  older.hidden = true;
  const { element, refresh } = liveTable<Run>(signal, {
    read,
    keyOf: ({ executionId }) => executionId,
    columns: {
      Run: (run) => [
        el("div", h("a", { href: link("runs", run.executionId) }, strong(exact(clip(titleOf(run), 80))))),
        muted(mono(run.executionId)),
      ],
      State: runBadge,
      "Asked by": (run) => askerOf(place, run),
      Context: ({ context }) => context && contextLink(place, context),
      Started: ({ createdAt }) => when(createdAt),
      Took: (run) => el("span.whole", took(run) ?? muted("–")),
    },
    whenEmpty: none,
  });
  reread = refresh;
  const about = "Every script, and every call of confined code, with its trace.";
  return page("Runs", about, null, filters.element, element, el("div.actions", older, note));
}

export function runsPage(place: Place) {
  const element = h("div");
  place.item.watch(place.signal, (item, signal) => {
    fill(element, item && !filterIn(item) ? runDetail(place, item, signal) : runList({ ...place, signal }));
    element.closest("main")?.scrollTo(0, 0);
  });
  return element;
}

import type { Admin, Usage } from "itx";
import { poll } from "../api/live.ts";
import { get } from "../api/rest.ts";
import type { Place } from "../place.ts";
import { mono } from "../ui/code.ts";
import { el, fill, h, view } from "../ui/dom.ts";
import { count, duration, number } from "../ui/format.ts";
import { choices, empty, failure, line, linkButton, muted, page } from "../ui/parts.ts";
import { table } from "../ui/table.ts";

type Report = Awaited<ReturnType<Admin["usage"]>>;
type Total = Omit<Usage, "at">;

const RANGES = { 3: "3 hours", 24: "Day", 168: "Week", 720: "30 days" };
/** How many capabilities have a colour of their own. The rest share the last. */
const SERIES = 5;

function sum(capability: string, rows: Total[]): Total {
  const of = (field: "calls" | "errors" | "denied" | "durationUs") =>
    rows.reduce((total, row) => total + row[field], 0);
  return { capability, calls: of("calls"), errors: of("errors"), denied: of("denied"), durationUs: of("durationUs") };
}

const meanTime = ({ calls, denied, durationUs }: Total) =>
  calls > denied ? duration(durationUs / (calls - denied) / 1000) : "–";

const unlessZero = (n: number) => (n > 0 ? number(n) : muted(0));

/** Returns the least round number that is at least n, and whose half is whole. */
function ceiling(n: number) {
  const power = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [1, 2, 3, 4, 5, 6, 8, 10].map((step) => step * power).find((top) => top >= n && top % 2 === 0) as number;
}

function chart({ since, until, periodMs, usage }: Report, seriesOf: (capability: string) => number) {
  const starts = Array.from(
    { length: (Date.parse(until) - Date.parse(since)) / periodMs },
    (_, i) => Date.parse(since) + i * periodMs,
  );
  const byStart = Map.groupBy(usage, ({ at }) => Date.parse(at));
  const periods = starts.map((start) => ({
    start,
    rows: byStart.get(start) ?? [],
    calls: sum("", byStart.get(start) ?? []).calls,
  }));
  const peak = periods.reduce((a, b) => (b.calls > a.calls ? b : a));
  const top = ceiling(peak.calls);
  const [day, time] = [{ month: "short", day: "numeric" } as const, { hour: "numeric", minute: "2-digit" } as const];
  const tick = new Intl.DateTimeFormat(undefined, periodMs > 3_600_000 ? day : time);
  const full = new Intl.DateTimeFormat(undefined, { ...day, ...time });

  const columns = periods.map(({ start, rows, calls }) => {
    const title = [
      `${full.format(start)}: ${count(calls, "call")}`,
      ...rows.slice(0, 20).map((row) => `${row.capability}: ${number(row.calls)}`),
    ];
    const parts = [...Map.groupBy(rows, ({ capability }) => seriesOf(capability))].sort(([a], [b]) => a - b);
    const bars = parts.map(([series, rows]) => {
      const bar = h("div", { "data-series": series });
      bar.style.height = `${(100 * sum("", rows).calls) / top}%`;
      return bar;
    });
    return h("div.column", { title: title.join("\n") }, bars);
  });
  const gist = `The most, ${number(peak.calls)}, were in the ${duration(periodMs)} from ${full.format(peak.start)}.`;
  const levels = [top, top / 2, 0].map((n) => el("span", number(n)));
  const times = [starts[0], starts[starts.length >> 1], Date.parse(until)].map((at) => el("span", tick.format(at)));
  const parts = [el("div.scale.stack", levels), el("div.columns", columns), el("div.times.spread", times)];
  return h("div.chart.muted", { role: "img", "aria-label": `Calls over time. ${gist}` }, parts);
}

/** A few large numbers, by their names. */
export function figures(values: Record<string, string>) {
  const pairs = Object.entries(values).map(([name, value]) => el("div", el("dt.hint", name), el("dd", value)));
  return el("dl.figures", pairs);
}

export function usagePage({ url, signal, link }: Place) {
  let hours = "24";
  const overview = h("div");
  const totals = table<Total & { series: number }>({
    keyOf: ({ capability }) => capability,
    columns: {
      Capability: ({ capability, series }) => line(h("span.swatch", { "data-series": series }), mono(capability)),
      Calls: ({ calls }) => number(calls),
      Errors: ({ errors }) => unlessZero(errors),
      "Of those, denied": ({ denied }) => unlessZero(denied),
      "Mean time": meanTime,
    },
    whenEmpty: h("div"),
  });
  const show = view<Report>(overview, (report) => {
    const ranked = [...Map.groupBy(report.usage, ({ capability }) => capability)]
      .map(([capability, rows]) => sum(capability, rows))
      .sort((a, b) => b.calls - a.calls)
      .map((total, rank) => ({ ...total, series: Math.min(rank, SERIES) }));
    totals.show(ranked);
    if (ranked.length === 0) {
      const advice = "Each call of a capability is counted here.";
      return empty("usage", "No calls in this time", advice, linkButton("Make one in the REPL", link("repl")));
    }
    const series = new Map(ranked.map(({ capability, series }) => [capability, series]));
    const seriesOf = (capability: string) => series.get(capability) as number;
    const all = sum("", ranked);
    const counts = { Calls: number(all.calls), Errors: number(all.errors), "Of those, denied": number(all.denied) };
    return el("div.card", figures({ ...counts, "Mean time": meanTime(all) }), chart(report, seriesOf));
  });
  const read = () => get<Report>(`${url}/usage`, { hours });
  const refresh = poll(signal, { read, show, fail: (error) => fill(overview, failure(error)), everyMs: 10_000 });
  const range = choices<string>("Time", RANGES, hours, (chosen) => {
    hours = chosen;
    refresh();
  });
  return page("Usage", "The calls of each capability, without the console's own.", range, overview, totals.element);
}

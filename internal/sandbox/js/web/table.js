import { inspect } from "./inspect.js";

/**
 * Draws console.table's grid.
 * @param {object} data
 * @param {string[]} [only] The columns to show.
 */
export function table(data, only) {
  const records = data instanceof Map || data instanceof Set ? [...data.entries()] : Object.entries(data);
  const isRecord = (/** @type {unknown} */ value) => typeof value === "object" && value !== null;
  const columns = only ?? [...new Set(records.flatMap(([, row]) => (isRecord(row) ? Object.keys(row) : [])))];
  const hasValues = records.some(([, row]) => !isRecord(row));
  const cell = (/** @type {unknown} */ value) => inspect(value, 0).replace(/\s*\n\s*/g, " ");

  const head = ["(index)", ...columns, ...(hasValues ? ["Values"] : [])];
  const rows = records.map(([index, row]) => [
    String(index),
    ...columns.map((column) => (isRecord(row) && Object.hasOwn(row, column) ? cell(Reflect.get(row, column)) : "")),
    ...(hasValues ? [isRecord(row) ? "" : cell(row)] : []),
  ]);
  const widths = head.map((name, i) => rows.reduce((width, row) => Math.max(width, row[i].length), name.length));

  const rule = (/** @type {string} */ [left, middle, right]) =>
    left + widths.map((width) => "─".repeat(width + 2)).join(middle) + right;
  const line = (/** @type {string[]} */ row) => `│ ${row.map((text, i) => text.padEnd(widths[i])).join(" │ ")} │`;
  return [rule("┌┬┐"), line(head), rule("├┼┤"), ...rows.map(line), rule("└┴┘")].join("\n");
}

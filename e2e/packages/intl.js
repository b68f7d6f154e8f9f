// Seeded random uses of Intl. Each case gives lines of input and output.

const LOCALES = "en-US en-GB en-AU en-CA en-IN de fr es es-MX it pt-BR nl sv pl ru tr hi ja zh-CN ko".split(" ");
const ZONES = `UTC America/Los_Angeles America/New_York America/Sao_Paulo America/St_Johns Europe/London Europe/Berlin
  Africa/Cairo Asia/Tehran Asia/Kathmandu Asia/Shanghai Asia/Tokyo Australia/Lord_Howe Pacific/Chatham`.split(/\s+/);
const N = "numeric";

function sample(seed, count, make) {
  let state = seed;
  const random = () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647;
  };
  const pick = (list) => list[Math.floor(random() * list.length)];
  return Array.from({ length: count }, () => {
    const [input, run] = make(pick, random);
    // Versions of ICU differ in the space before AM, and in its Korean.
    const output = JSON.stringify(run()).replace(/[\u202f\u00a0]/g, " ");
    return `${JSON.stringify(input)} ${output.replace("오전", "AM").replace("오후", "PM")}`;
  });
}

const amount = (pick, random) =>
  pick([1, 1, -1]) * pick([0, 1, 0.5, 2.5, 1.005, 999.9996, 1e6, 1234, random() * 10 ** Math.floor(random() * 16 - 3)]);

const DATES = [
  { year: N, month: N, day: N },
  { year: N, month: "2-digit", day: "2-digit" },
  { year: N, month: "short", day: N },
  { year: N, month: "long", day: N },
  { weekday: "long", year: N, month: "long", day: N },
  { weekday: "short", month: "short", day: N },
  { month: "long", day: N },
  { month: "short", day: N },
  { year: N, month: "long" },
  { month: "long" },
  { weekday: "long" },
  { year: N },
];
const TIMES = [
  { hour: N, minute: "2-digit" },
  { hour: "2-digit", minute: "2-digit" },
  { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" },
  { hour: N, minute: N, hourCycle: "h12" },
  { hour: N, minute: N, second: N, fractionalSecondDigits: 3 },
  { hour: N, minute: N, timeZoneName: "longOffset" },
];
const STYLES = ["full", "long", "medium", "short"];

export const cases = {
  dates: ({ seed, count }) =>
    sample(seed, count, (pick, random) => {
      const date = new Date(Math.floor(random() * 2e12));
      const fields = pick([
        {},
        pick(DATES),
        pick(TIMES),
        { ...pick(DATES.slice(0, 5)), ...pick(TIMES.slice(0, 3)) },
        { dateStyle: pick(STYLES) },
        { dateStyle: pick(STYLES), timeStyle: pick(STYLES.slice(2)) },
      ]);
      const plain = Object.keys(fields).length === 0;
      const method = plain ? pick(["toLocaleString", "toLocaleDateString", "toLocaleTimeString"]) : "toLocaleString";
      const [locale, options] = [pick(LOCALES), { ...fields, timeZone: pick(ZONES) }];
      return [[locale, options, date], () => date[method](locale, options)];
    }),
  zones: ({ seed, count }) =>
    sample(seed, count / 4, (pick, random) => {
      const date = new Date(1.5e12 + Math.floor(random() * 2e11));
      const timeZoneName = pick(["short", "long", "shortOffset"]);
      const timeZone = pick([
        "UTC",
        "America/Denver",
        "America/New_York",
        "Europe/London",
        "Europe/Paris",
        "Asia/Tokyo",
      ]);
      const options = { timeZone, timeZoneName, hour: N };
      return [[options, date], () => new Intl.DateTimeFormat("en-US", options).formatToParts(date)];
    }),
  numbers: ({ seed, count }) =>
    sample(seed, count, (pick, random) => {
      const currency = { style: "currency", currency: pick(["USD", "EUR", "GBP", "JPY", "INR", "BRL", "CHF", "KWD"]) };
      const locale = pick([...LOCALES, "cs", "da", "fi", "id", "nb", "th", "uk", "vi"]);
      const english = [
        { notation: "compact" },
        { notation: "compact", compactDisplay: "long" },
        { style: "unit", unit: "day" },
      ];
      const options = {
        ...pick([
          {},
          { style: "percent" },
          currency,
          { ...currency, currencyDisplay: "code" },
          ...(locale === "en-US" ? english : []),
        ]),
        ...pick([{}, {}, { maximumFractionDigits: 0 }, { minimumFractionDigits: 4 }, { maximumSignificantDigits: 3 }]),
        ...pick([{}, {}, { useGrouping: false }, { roundingMode: pick(["floor", "ceil", "trunc", "halfEven"]) }]),
        ...(locale === "en-US" &&
          pick([{}, { signDisplay: "exceptZero" }, { currencySign: "accounting" }, { notation: "scientific" }])),
      };
      const n = amount(pick, random);
      return [[locale, options, n], () => n.toLocaleString(locale, options)];
    }),
  collation: ({ seed, count }) =>
    sample(seed, count, (pick) => {
      const word = () =>
        Array.from({ length: pick([1, 2, 3]) }, () => pick([..."aAäÅbBcçeéEnñoÖzZ -", "0", "2", "10"])).join("");
      const options = pick([
        {},
        { sensitivity: "base" },
        { sensitivity: "accent" },
        { numeric: true },
        { caseFirst: "upper" },
      ]);
      const [locale, words] = [pick(["en", "de", "fr", "es", "sv", "pl"]), [word(), word(), word(), word()]];
      return [[locale, options, words], () => words.toSorted((a, b) => a.localeCompare(b, locale, options))];
    }),
  words: ({ seed, count }) =>
    sample(seed, count, (pick) => {
      const [locale, n] = [pick([...LOCALES, "ar", "cs", "uk"]), pick([0, 1, 2, 3, 5, 11, 21, 22, 103, 1.5, 1e6])];
      const type = locale.startsWith("en") ? pick(["cardinal", "ordinal"]) : "cardinal";
      const relative = { style: pick(["long", "short", "narrow"]), numeric: pick(["auto", "always"]) };
      const [when, unit] = [
        n * pick([1, -1]),
        pick(["year", "quarter", "months", "week", "day", "hour", "minute", "second"]),
      ];
      const list = [pick(["en", "en-GB", "de", "fr"]), { type: pick(["conjunction", "disjunction"]) }];
      const items = [..."abcd"].slice(pick([0, 1, 2, 3, 4]));
      const run = () => [
        new Intl.PluralRules(locale, { type }).select(n),
        new Intl.RelativeTimeFormat("en", relative).format(when, unit),
        new Intl.ListFormat(...list).format(items),
      ];
      return [[locale, type, when, unit, relative, list], run];
    }),
};

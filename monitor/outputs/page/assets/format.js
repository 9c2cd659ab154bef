// Numbers and times for people. Rounding never turns something into nothing, or nearly into all.

const WORDS = embedded("words");
const UNDEFINED = "–";
const DAY = 86_400_000;
const ROUNDING_ERROR = 1e-12;

const formats = new Map();

/** Making a formatter costs far more than using one, and the slider redraws at every move. */
function formatter(Kind, locale, options) {
  const key = JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Kind(locale, options));
  return formats.get(key);
}

const digits = (value, options) => formatter(Intl.NumberFormat, "en-US", options).format(value);

const fixed = (value, places) =>
  digits(value, { minimumFractionDigits: places, maximumFractionDigits: places });

/** The number of nines that a value just under 1 starts with. */
const nines = (value) => (value > 0 && value < 1 ? Math.floor(-Math.log10(1 - value)) : 0);

function decimal(value, places) {
  const size = Math.abs(value);
  if (size >= 1e15) return value.toExponential(2);
  if (size > 0 && size < ROUNDING_ERROR) return "≈ 0";
  if (size > 0 && size < 10 ** (1 - places)) return digits(value, { maximumSignificantDigits: 2 });
  return fixed(value, places);
}

const amount = (value, places) =>
  decimal(value, Number.isInteger(value) || Math.abs(value) >= 100 ? 0 : places);

const placesOf = (value) => (Math.abs(value) < 10 ? 3 : Math.abs(value) < 100 ? 2 : 1);

const UNITS = {
  count: (value) => amount(value, 0),
  weight: (value) => amount(value, 1),
  money: (value) => amount(value, 2),
  number: (value) =>
    decimal(value, Math.max(placesOf(value), nines(value) + 1) * (Math.abs(value) < 1000)),
  ratio: (value) => `${decimal(100 * value, Math.max(1, nines(value) - 1))}%`,
  flag: (value) => (value ? "yes" : "no"),
};

function number(value, unit) {
  if (value === null || value === undefined) return UNDEFINED;
  return Array.isArray(value) ? value.map(UNITS[unit]).join(" to ") : UNITS[unit](value);
}

/** Rounded down, so that as a threshold it still flags the score that it stands for. */
function score(value) {
  if (!present(value)) return UNDEFINED;
  const maximumSignificantDigits = Math.min(17, Math.max(6, nines(value) + 3));
  const notation = value !== 0 && Math.abs(value) < 1e-6 ? "scientific" : "standard";
  return digits(String(value), { maximumSignificantDigits, notation, roundingMode: "floor" });
}

const utc = (time, options) =>
  formatter(Intl.DateTimeFormat, "en-GB", { timeZone: "UTC", ...options }).format(new Date(time));
const dayOf = (time, timeZone = "UTC") =>
  utc(time, { day: "numeric", month: "short", year: "numeric", timeZone });
const hourOf = (time, timeZone = "UTC") =>
  utc(time, { hour: "2-digit", minute: "2-digit", timeZone });
const moment = (time, zone) => (time ? `${dayOf(time, zone)}, ${hourOf(time, zone)}` : UNDEFINED);

/** Whole days of the calendar read as such. `end` is the first instant left out. */
function spanOf({ start, end }, zone = "UTC") {
  if (!start || !end) return start ? `from ${moment(start, zone)}` : `before ${moment(end, zone)}`;
  if ([start, end].some((time) => hourOf(time, zone) !== "00:00"))
    return `${moment(start, zone)} to ${moment(end, zone)}`;
  return [...new Set([dayOf(start, zone), dayOf(Date.parse(end) - 1, zone)])].join(" to ");
}

const signed = (value, unit) =>
  Array.isArray(value)
    ? value
        .map((end) => signed(end, unit))
        .join(" to ")
        .replace(" points to", " to")
    : (value > 0 ? "+" : "") + number(value, unit).replace("%", " points");

const counted = (count, noun) => `${number(count, "count")} ${noun}${count === 1 ? "" : "s"}`;

function duration(seconds) {
  const units = [
    ["day", 86_400],
    ["hour", 3600],
    ["minute", 60],
    ["second", 1],
  ];
  const [unit, size] = units.find(([, size]) => seconds >= size) ?? units.at(-1);
  return digits(seconds / size, {
    style: "unit",
    unit,
    unitDisplay: "long",
    maximumFractionDigits: 1,
  });
}

/** The title, help and unit of a figure, as it is declared. */
const declared = (task, key) =>
  WORDS.figures[task][key] ?? { ...WORDS.figures[task].confusion, title: WORDS.outcomes[key] };

const titled = (task, key) =>
  el("span", { title: declared(task, key).help }, declared(task, key).title);

const headings = (task, keys) => keys.map((key) => titled(task, key));

/** Whether blocked traffic hides a window's figures. */
const onlyBounds = (window) => Boolean(window?.recall_bounds) && window.recall === null;

/** A figure of a window or a segment. Where only bounds are known, those. */
function figure(task, key, figures) {
  const value = figures[key] ?? figures[`${key}_bounds`];
  if (!present(value) && figures.withheld?.[key]) return "withheld";
  if (key === "best_threshold")
    return !present(value) && present(figures.best_cost) ? "flag nothing" : score(value);
  const { unit } = declared(task, key);
  const incomplete = unit === "money" && present(value) && figures.cost_incomplete;
  return number(value, unit) + (incomplete ? "*" : "");
}

/** For a table: the figure, with its 95% interval under it. */
function withInterval(task, key, figures) {
  const interval = present(figures[key]) && figures[`${key}_interval`];
  const range = interval && el("small", number(interval, declared(task, key).unit));
  return [figure(task, key, figures), range];
}

const cellsOf = (task, keys, figures) => keys.map((key) => withInterval(task, key, figures));

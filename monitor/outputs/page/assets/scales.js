// A scale has `at`, which places a value from 0 to 1, and `ticks`, as [place, label].

const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const between = (low, high) => (value) => (high > low ? (value - low) / (high - low) : 0.5);

const short = (value) =>
  digits(value, { notation: "compact", maximumSignificantDigits: 6, signDisplay: "negative" });
const shortPercent = (value) => `${short(100 * value)}%`;

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step);
}

function roundStep(span) {
  const power = 10 ** Math.floor(Math.log10(span / 4));
  return power * [1, 2, 2.5, 5, 10].find((factor) => 4.001 * factor * power >= span);
}

function linear(low, high, label = short) {
  const step = roundStep(high - low || Math.abs(high) || 1);
  const at = between(low, high);
  return { at, ticks: multiples(step, low, high).map((value) => [at(value), label(value)]) };
}

/** From one round number to another, around all the values. */
function around(values, label = short) {
  const [low, high] = [smallest(values), largest(values)];
  const step = roundStep(high - low || Math.abs(high) || 1);
  const first = Math.floor(low / step);
  return linear(first * step, Math.max(first + 1, Math.ceil(high / step)) * step, label);
}

const SHARES = linear(0, 1, shortPercent);

/** Logarithmic up to 1. It starts below the least positive share, so its start can stand for 0. */
function logShares(shares) {
  const least = smallest([0.1, ...shares.filter((share) => share > 0)]);
  const decades = Math.floor(-Math.log10(least)) + 1;
  const at = (share) => Math.max(0, 1 + Math.log10(share) / decades);
  const powers = multiples(Math.ceil(decades / 4), 0, decades - 1).map((power) => 10 ** -power);
  const clear = powers.filter((share) => at(share) > 0.15);
  return { at, ticks: [[0, "0"], ...clear.map((share) => [at(share), shortPercent(share)])] };
}

function timeScale(start, end) {
  const minutes = [1, 2, 5, 15, 30, 60, 180, 360, 720].map((count) => count * 60_000);
  const steps = [...minutes, ...[1, 2, 4, 7, 14, 28, 56, 112].map((count) => count * DAY)];
  const step =
    steps.find((step) => 4.5 * step >= end - start) ?? Math.ceil((end - start) / 4 / DAY) * DAY;
  const date =
    end - start > 300 * DAY
      ? { month: "short", year: "numeric" }
      : { day: "numeric", month: "short" };
  const label = (time) => (time % DAY ? hourOf(time) : utc(time, date));
  const at = between(start, end);
  return {
    at,
    start,
    end,
    ticks: multiples(step, start, end).map((time) => [at(time), label(time)]),
  };
}

function logOdds(probability) {
  const inside = clamp(probability, 1e-15, 1 - 1e-15);
  return Math.log(inside / (1 - inside));
}

/** Even in the distribution's bands, and wide enough for the marked scores. Tails lie at the ends. */
function scoreScale({ score: starts, score_end: ends }, marked) {
  const raw = starts[0] < 0 || ends.at(-1) > 1 || marked.some((value) => value < 0 || value > 1);
  const stretch = raw ? (value) => value : logOdds;
  const bulk = (starts.length > 2 ? starts.slice(1) : [...starts, ...ends]).map(stretch);
  const shown = [
    ...bulk,
    ...marked.filter((value) => raw || (value > 0 && value < 1)).map(stretch),
  ];
  const margin = (largest(shown) - smallest(shown)) / 28 || 1;
  const [low, high] = [smallest(shown) - margin, largest(shown) + margin];
  const at = (value) => clamp(between(low, high)(stretch(value)), 0, 1);
  if (raw) return { at, ticks: linear(low, high).ticks };
  const [least, most] = [low, high].map((odds) => 1 / (1 + Math.exp(-odds)));
  const tails = multiples(1, 1, 12).flatMap((power) => [Number(`1e-${power}`), 1 - 10 ** -power]);
  const ticks = [];
  for (const value of high - low > 5
    ? [0.5, ...tails]
    : multiples(roundStep(most - least), least, most)) {
    const clear = ticks.every(([place]) => Math.abs(place - at(value)) > 0.13);
    const label =
      value < 1e-4 ? value.toExponential(0) : digits(value, { maximumSignificantDigits: 12 });
    if (clear && value > least && value < most) ticks.push([at(value), label]);
  }
  return { at, ticks };
}

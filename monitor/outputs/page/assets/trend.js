// Figures over time, with the episodes, and the stretch whose labels are still to come.

const TRENDS = {
  binary: ["recall", "cost_per_event", "flag_rate"],
  regression: ["mae", "bias"],
  multiclass: ["accuracy", "macro_f1"],
};

/** The chart that an alert is marked on. Any other alert is marked on all of them. */
const MARKED_ON = {
  recall_drop: "recall",
  recall_floor: "recall",
  cost_rise: "cost_per_event",
  cost_ceiling: "cost_per_event",
  false_positive_rise: "flag_rate",
  flag_rate_shift: "flag_rate",
  flag_rate_floor: "flag_rate",
  flag_rate_ceiling: "flag_rate",
  score_shift: "flag_rate",
};

const SO_FAR = {
  missed: { title: "Missed frauds, reported so far", unit: "weight" },
  loss: { title: "Loss, reported so far", unit: "money" },
};

function trendSection(shown, title = "Over time") {
  const { model, report, windowName } = shown;
  const span = view.zoom ? windowName : "all";
  const [final, current] = [model.windows[span], model.current?.[span]];
  const whole = current ?? final;
  const first = d3.min([final, current], (window) => Date.parse(window?.trend?.start[0]));
  if (!first)
    return report.clock && card("trend", title, zoom(shown), note("No events in this period."));
  const projection = model.projected?.[windowName] ?? Object.values(model.projected ?? {})[0];
  const isCut = span === "all" && first - Date.parse(whole.start) > DAY;
  const sources = TRENDS[model.task].map((key) => {
    const window = current && key in current ? current : final;
    return [key, window?.trend, window?.end];
  });
  return card(
    "trend",
    title,
    zoom(shown),
    trendCharts(shown, sources, { projection }),
    isCut && note(`From ${dayOf(whole.start)} to ${dayOf(first)}, only totals are kept.`),
  );
}

const zoom = ({ windowName }, wide = "All history") =>
  windowName !== "all" &&
  el(
    "div.toggles",
    toggle(wide, !view.zoom, () => change({ zoom: null })),
    toggle(`Only ${windowName}`, Boolean(view.zoom), () => change({ zoom: 1 })),
  );

/** `sources` are [figure, its trend, the last instant of that]. */
function trendCharts({ model, report, name }, sources, { projection, part = {} }) {
  const start = d3.min(sources, ([, trend]) => Date.parse(trend?.start[0]));
  const x = timeScale(start, d3.max([report.clock && endOf(report), start]));
  const matureUntil = model.current ? Date.parse(report.mature_until) || x.start : Infinity;
  const isShown = (from, to) => Date.parse(from) <= x.end && !(Date.parse(to) < x.start);
  const concerns = ({ segment }) => (segment?.[part.field] ?? part.value) === part.value;
  const episodes = report.alerts.filter(
    (own) =>
      own.model === name && concerns(own) && isShown(own.change_start ?? own.opened, own.resolved),
  );
  // The first version was no release: it is only where the record begins.
  const releases = (model.versions ?? [])
    .filter((own) => own.first_seen)
    .slice(1)
    .filter((own) => isShown(own.first_seen, own.first_seen));
  const charts = sources.map(([key, trend, last]) => {
    const needsLabels = model.current && !WITHOUT_LABELS.includes(key);
    const until = needsLabels && !SO_FAR[key] ? matureUntil : Infinity;
    const outlook = needsLabels && { matureUntil, projection };
    const own = episodes.filter(
      ({ alert }) => !TRENDS.binary.includes(key) || (MARKED_ON[alert] ?? key) === key,
    );
    const series = periods(trend, key, Date.parse(last) || x.end, until, x);
    return trendChart(model.task, key, x, series, { episodes: own, releases, outlook });
  });
  const isBounded = sources.some(([key, trend]) => trend?.[`${key}_bounds`]?.some(present));
  return [
    el("div.columns", charts),
    legend(
      ["measured", "Measured"],
      projection && ["projected", "Projected"],
      model.task === "binary" && ["range", isBounded ? "Bounds" : "95% interval"],
      matureUntil < x.end && ["immature", "Labels still arriving"],
      episodes.length > 0 && ["episode", "Alert, from the start of the change"],
      releases.length > 0 && ["release", "Release"],
    ),
  ];
}

const endOf = ({ clock, period }) => d3.min([clock, period?.end], (time) => Date.parse(time));

/** A ratio over a period whose labels are not all in would mislead, so it is left out. */
function periods(trend, key, last, matureUntil, x) {
  if (!trend) return [];
  const all = trend.start.map(Date.parse).map((start, index) => {
    const end = Math.min(start + 1000 * trend.step_seconds, last + 1);
    const range = trend[`${key}_interval`]?.[index] ?? trend[`${key}_bounds`]?.[index];
    const middle = Math.min((start + end) / 2, x.end);
    // A sum over part of a period would look like a fall.
    const isPartial = key === "events" && end - start < 900 * trend.step_seconds;
    return { start, end, middle, range, value: isPartial ? null : trend[key][index] };
  });
  return all.filter(({ start, end }) => start <= x.end && end - 1 <= matureUntil);
}

function trendChart(task, key, x, series, { episodes, releases, outlook }) {
  const { title, unit } = SO_FAR[key] ?? declared(task, key);
  const projected = outlook?.projection && projectedEnds(outlook.projection, key);
  const values = [...series, ...(projected || [])]
    .flatMap(({ value, range }) => [value, range?.[1]])
    .filter(present);
  if (!values.length) return noChart(`trend-${key}`, title, "Not known for any period yet.");
  const y = around([0, ...values], unit === "ratio" ? shortPercent : short);
  const picked = series.find(
    ({ start, end }) => start <= (view.cursor ?? NaN) && view.cursor < end,
  );
  const aside = picked && `${moment(picked.start)}: ${number(picked.value ?? picked.range, unit)}`;
  const attributes = cursorControls(x, series, picked);
  return chart({ id: `trend-${key}`, title, aside, x, y, attributes }, (marks) => [
    outlook && hatched(marks, `hatch-${key}`, outlook.matureUntil, x.end),
    episodeMarks(marks, x, episodes),
    seriesMarks(marks, "measured", withGaps(series)),
    projected && seriesMarks(marks, "projected", projected),
    releaseMarks(marks, x, releases),
    picked && [
      marks.rule("cursor", picked.middle),
      marks.dot("measured", [picked.middle, picked.value], 4),
    ],
  ]);
}

/** Where releases crowd, the latest keeps its name. */
function releaseMarks(marks, x, releases) {
  const times = releases.map((own) => Date.parse(own.first_seen));
  return d3
    .zip(releases, times)
    .map(([{ version }, time], index) => [
      marks.rule("release", time),
      !(x.at(times[index + 1]) - x.at(time) < 0.2) &&
        marks.label("release", time, version, true, 11),
    ]);
}

const hatched = (marks, id, from, to) => [
  el(
    "pattern",
    { id, width: 6, height: 6, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" },
    el("rect.hatch", { width: 1, height: 6 }),
  ),
  marks.stretch("immature", from, to, { y: 0, height: "100%", fill: `url(#${id})` }),
];

const projectedEnds = (projection, key) =>
  [projection.start, projection.end].map((time) => ({
    middle: Date.parse(time),
    value: projection[key],
    range: projection[`${key}_interval`],
  }));

const withGaps = (series) =>
  series.flatMap((period, index) =>
    index && series[index - 1].end < period.start ? [{}, period] : [period],
  );

/** Bounds have no line, so they have edges and fill their period, which shows a single one too. */
function seriesMarks(marks, kind, series) {
  const intervals = series.map(({ middle, value, range }) =>
    present(value) && range ? [middle, ...range] : [null],
  );
  const bounds = series.flatMap(({ middle, start = middle, end = middle, value, range }) =>
    !present(value) && range ? [start, end].map((at) => [at, ...range]) : [[null]],
  );
  const values = series.map(({ middle, value }) => [middle, value]);
  const bands = [marks.band(kind, intervals), marks.band(`${kind}.edged`, bounds)];
  return [bands, marks.line(kind, values)];
}

function episodeMarks(marks, x, episodes) {
  const spans = episodes.map(({ change_start, opened, resolved }) => [
    Date.parse(change_start ?? opened),
    resolved ? Date.parse(resolved) : x.end,
  ]);
  return el(
    "g.episode",
    el(
      "g.during",
      spans.map((span) => marks.stretch("", ...span)),
    ),
    spans.map((span) => marks.stretch("lid", ...span, { y: -5, height: 3 })),
  );
}

/** The pointer or the arrow keys pick a period, in all the charts at once. */
function cursorControls(x, series, picked) {
  return {
    tabindex: 0,
    onpointermove(event) {
      const { left, width } = event.currentTarget.getBoundingClientRect();
      preview({ cursor: x.start + ((event.clientX - left) / width) * (x.end - x.start) });
    },
    onpointerleave: (event) => event.pointerType === "mouse" && preview({ cursor: null }),
    onkeydown(event) {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step || !series.length) return;
      const index = picked ? clamp(series.indexOf(picked) + step, 0, series.length - 1) : -1;
      preview({ cursor: series.at(index).start });
    },
  };
}

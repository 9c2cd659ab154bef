// The figures to read first, in a row for each basis, and what they rest on.

const HEADLINES = {
  binary: ["recall", "precision", "cost_per_event", "cost", "roc_auc"],
  regression: ["mae", "rmse", "r2", "bias", "events"],
  multiclass: ["accuracy", "macro_f1", "macro_recall", "mcc", "events"],
};

const WITHOUT_LABELS = WORDS.without_labels;

const BASES = {
  Projected: "An estimate that allows for the labels yet to come.",
  Final: "The labels are in.",
  Current: "Up to now. Needs no labels, or only verdicts.",
};

function headlineSection(shown) {
  const { model, final, report } = shown;
  const unlabelled = final?.events > 0 && final.unlabelled === final.events;
  const keys = !unlabelled ? HEADLINES[model.task] : WITHOUT_LABELS.filter((key) => key in final);
  return el(
    "section.card",
    { id: "headline", "aria-label": "Main figures" },
    model.current ? lateRows(shown) : basisRow("final", "", final, tiles(model.task, keys, final)),
    unlabelled && note("No event here has a label, so nothing is known of mistakes or cost."),
    model.task === "binary" && note(settings(model, report)),
    model.threshold === null &&
      model.decided < 1 &&
      model.score_scale === "probability" &&
      el("p.caveat", WORDS.caveats.undecided),
    final?.cost_incomplete && el("p.caveat", WORDS.caveats.incomplete),
    onlyBounds(final) && el("p.caveat", WORDS.caveats.blocked),
    present(final?.misses_unexplained) && el("p.caveat", WORDS.caveats.unexplained),
    present(final?.recall_estimate) && el("p.caveat", WORDS.caveats.estimated),
  );
}

/** What is known comes before what is not. */
function lateRows(shown) {
  const { model, windowName, report, current } = shown;
  const final = shown.final?.events > 0 && shown.final;
  const projected = model.projected[windowName];
  const estimates = projected
    ? tiles("binary", ["recall", "precision", "cost_per_event"], projected)
    : note(nothingProjected(model));
  const mature = final ? tiles("binary", HEADLINES.binary, final) : note(nothingFinal(shown));
  const rows = [
    [projected, !report.period && basisRow("projected", "Projected", projected, estimates)],
    [final, basisRow("final", "Final", final, mature)],
    [current, current && basisRow("current", "Current", current, currentTiles(current))],
  ];
  return d3.sort(rows, ([known]) => !known).map(([, row]) => row);
}

/** Verdicts come long before chargebacks, and tell how the reviews are going. */
function currentTiles(current) {
  const judged = Object.entries(current.decisions ?? {}).filter(([, own]) =>
    present(own.fraud_rate),
  );
  const verdicts = judged.map(([word, { rate, fraud_rate: hits, labelled }]) => [
    plainTile(`Rate of ${word}`, number(rate, "ratio"), "of all events"),
    plainTile(`Hit rate of ${word}`, number(hits, "ratio"), `of ${counted(labelled, "verdict")}`),
  ]);
  return tiles("binary", WITHOUT_LABELS, current, verdicts);
}

function nothingFinal({ model, report }) {
  const first = Date.parse(model.current.all?.start) + 1000 * report.maturity_seconds;
  if (model.windows.all?.events > 0) return "Nothing is final in so short a window.";
  return first > Date.parse(report.clock)
    ? `The first final figures come on ${dayOf(first)}, when the first events' labels are all in.`
    : "Nothing is final until it is known that the labels of the first events are all in.";
}

function nothingProjected(model) {
  const others = Object.keys(model.projected);
  return others.length
    ? `Recall cannot be projected for this window. It is for ${others.join(", ")}.`
    : WORDS.caveats.unprojected;
}

function basisRow(id, name, window, content) {
  const period = window?.end && [
    el("div", `from ${moment(window.start)}`),
    el("div", `to ${moment(window.end)} UTC`),
  ];
  return el(
    "div.basis",
    { id },
    (name || period) &&
      el("div.period", name && el(`span.badge.${id}`, { title: BASES[name] }, name), period),
    content,
  );
}

const plainTile = (title, value, aside) =>
  el("div", el("dt", title), el("dd.value", value), el("dd.note", aside));

const tiles = (task, keys, figures, more) =>
  el(
    "dl.tiles",
    keys.map((key) => tile(task, key, figures)),
    more,
  );

function tile(task, key, figures) {
  const { unit } = declared(task, key);
  const interval = figures[`${key}_interval`];
  // A projection under blocked traffic has no value, and its interval bounds it.
  const bounds = !present(figures[key]) && (figures[`${key}_bounds`] ?? interval);
  const value = figure(task, key, bounds ? { ...figures, [key]: bounds } : figures);
  const doubt = figures.withheld?.[key];
  const estimate = figures[`${key}_estimate`];
  const aside = bounds
    ? ["bounds", present(estimate) && `; estimated ${number(estimate, unit)}`]
    : interval
      ? `95%: ${number(interval, unit)}`
      : !doubt && context(task, key, figures);
  return el(
    "div",
    { "data-key": key },
    el("dt", titled(task, key)),
    el(`dd.value.${bounds || doubt ? "pair" : ""}`, value),
    el("dd.note", aside, doubt && [" ", jump("doubts", doubt)]),
  );
}

const COMPANIONS = { cost: "savings", roc_auc: "average_precision", accuracy: "baseline_accuracy" };

function context(task, key, figures) {
  const other = COMPANIONS[key];
  return other && [titled(task, other), ` ${figure(task, other, figures)}`];
}

function settings({ threshold, costs, current, shadow }, report) {
  const price = ({ fixed, per_amount, assumed }) => {
    const parts = [(fixed || !per_amount) && String(fixed), per_amount && `${per_amount} × amount`];
    return (assumed ? "an assumed " : "") + parts.filter(Boolean).join(" + ");
  };
  return [
    threshold === null
      ? "The events' own decisions say what was flagged."
      : shadow
        ? `Threshold ${threshold}. ${WORDS.caveats.shadow}`
        : `Threshold ${threshold}, where no decision is given.`,
    ` A miss costs ${price(costs.false_negative)}, a false alarm ${price(costs.false_positive)},`,
    ` a catch ${price(costs.true_positive)}.`,
    current &&
      present(report.maturity_seconds) &&
      (!report.maturity_is_measured
        ? ` Labels are set to take up to ${duration(report.maturity_seconds)}.`
        : ` Going by the labels so far, they take up to ${duration(report.maturity_seconds)}. If later ones are to come, set maturity.`),
  ];
}

// A period of the calendar: choosing one, and its figures beside those of others.

const BESIDE = {
  binary: [
    "events",
    "flag_rate",
    "fraud_rate",
    "recall",
    "precision",
    "fn",
    "fp",
    "cost",
    "cost_per_event",
    "roc_auc",
  ],
  regression: HEADLINES.regression,
  multiclass: HEADLINES.multiclass,
};
const BY_PERIOD = {
  ...BESIDE,
  binary: ["events", "flag_rate", "recall", "precision", "fn", "cost"],
};

const hasPeriod = () => LIVE && Boolean(view.from || view.to || view.by);

/** The `from` and `to` of a question about a window. */
const periodAsked = ({ windowName }, window) =>
  hasPeriod() ? pick(view, ["from", "to"]) : { from: windowName === "all" ? null : window?.start };

function periodForm({ clock }) {
  const show = (period) => (location.hash = addressOf(period));
  const onsubmit = (event) => {
    event.preventDefault();
    const given = [...new FormData(event.target)].map(([key, value]) => [key, value || null]);
    show(Object.fromEntries(given));
  };
  const month = (back) =>
    d3.utcMonth
      .offset(d3.utcMonth(new Date(clock)), -back)
      .toISOString()
      .slice(0, 10);
  const date = (key, label) => entry(key, label, { type: "date", onchange: null });
  const units = [["", "none"], ["day"], ["week"], ["month"]];
  return el(
    "form.controls",
    { id: "period", onsubmit },
    date("from", "From"),
    date("to", "Before"),
    el("button", "Show"),
    menu("by", "By", units, view.by, (by) => change({ by })),
    link({ from: month(1), to: month(0), by: "week" }, "Last month"),
  );
}

function periodsSection({ report, model, final, current }) {
  if (!report.period) return null;
  const { task, previous, periods = [] } = model;
  const { timezone } = report.period;
  const named = (own) => [
    spanOf(own, timezone),
    !own.final && el("small", "labels still arriving"),
  ];
  const rows = periods.map((own) => [named(own), ...cellsOf(task, BY_PERIOD[task], own)]);
  const header = [`By ${report.period.by}`, ...headings(task, BY_PERIOD[task])];
  return card(
    "periods",
    previous ? "Beside the period before" : "Periods",
    el("span.note", `Days are those of ${timezone}`),
    previous
      ? besidePrevious(task, final, current, previous, named(previous))
      : note("No earlier period is on record."),
    rows.length > 0 && el("div.field", table("Periods", header, rows)),
  );
}

/** A sum over the mature part of a period is no match for one over a whole period. */
function besidePrevious(task, final = {}, current, previous, title) {
  const isPart = current && current.events !== final.events;
  const rows = BESIDE[task].map((key) => {
    const { unit } = declared(task, key);
    const now = current && key in current ? current : final;
    const isSum = ["fn", "fp", "cost"].includes(key);
    const comparable = present(now[key]) && present(previous[key]) && !(isPart && isSum);
    return [
      titled(task, key),
      [withInterval(task, key, now), isPart && now === final && el("small", "mature part only")],
      withInterval(task, key, previous),
      comparable ? signed(now[key] - previous[key], unit) : UNDEFINED,
    ];
  });
  return table("Beside the period before", ["Figure", "This period", title, "Change"], rows);
}

// The cheapest threshold within a review capacity, in all or shared among segments.

const CHOSEN = ["flag_rate", "recall", "precision", "cost"];

/** "1%" and "0.01" are shares of the traffic, and "80/d" is a number in a time. */
function capacityAsked() {
  const text = view.capacity;
  if (text.includes("/")) return { max_flagged: text };
  return { max_flag_rate: text.endsWith("%") ? text.slice(0, -1) / 100 : Number(text) };
}

const adviceFor = (shown, by) =>
  ask("threshold", { model: shown.name, ...capacityAsked(), by }, periodAsked(shown, shown.final));

/** The monitor tries every score. Where it cannot be asked, the slider's stops are tried. */
function withinCapacity(shown, stops) {
  if (!view.capacity || view.share) return null;
  if (!LIVE) {
    const within = stops.filter((stop) => stop.flag_rate <= capacityAsked().max_flag_rate);
    return d3.least(within, (stop) => stop.cost ?? stop.cost_bounds?.[1]);
  }
  const { data } = adviceFor(shown);
  if (!data) return null;
  const tn = stops[0].tn - data.fp;
  return {
    ...data,
    tn,
    false_positive_rate: data.fp / (data.fp + tn),
    threshold: data.threshold ?? Infinity,
  };
}

function capacityControls({ final }) {
  const placeholder = LIVE ? "1% or 80/d" : "1%";
  const fields = Object.keys(final.segments).map((field) => [field, `by ${field}`]);
  return [
    entry("capacity", "or the cheapest within", { placeholder, size: 10 }, { threshold: null }),
    LIVE &&
      fields.length > 0 &&
      menu("share", "shared", [["", "by all"], ...fields], view.share, (share) =>
        change({ share }),
      ),
  ];
}

function capacityAdvice(shown) {
  if (!view.capacity) return null;
  if (!LIVE)
    return note(
      capacityAsked().max_flag_rate >= 0
        ? "The cheapest of the slider's stops. "
        : "Give a share, such as 1%. ",
      el("code", "monitor threshold"),
      " tries every score, and takes a number a day too.",
    );
  return answered(adviceFor(shown, view.share), (own) => {
    const row = (name, figures) => [
      name,
      score(figures.threshold),
      number(figures.flagged_per_day, "weight"),
      ...CHOSEN.map((key) => [
        figure("binary", key, figures),
        figures.today && el("small", `today ${figure("binary", key, figures.today)}`),
      ]),
    ];
    const rows = [["All", own], ...Object.entries(own.segments ?? {})].map((pair) => row(...pair));
    const header = ["Within capacity", "Threshold", "Flagged a day", ...headings("binary", CHOSEN)];
    return el(
      "div.field",
      { id: "advice" },
      el("p.verdict", own.advice),
      table("Within capacity", header, rows),
      note(own.notes.join(" ")),
    );
  });
}

// The values of each segment field, the worst first.

/** Paper has these, and any further ones whose loss is more than chance. */
const PRINTED_VALUES = 20;

const segmentLayout = (task, window) => WORDS.segments[onlyBounds(window) ? "blocked" : task];

const segmentColumns = (task, window) =>
  segmentLayout(task, window).figures.filter((key) => !key.endsWith("_interval"));

function segmentsSection(shown) {
  const { model, final, current = final } = shown;
  const tables = Object.keys(current?.segments ?? {}).map((field) => {
    const search = LIVE ? view[`${field}.find`] : null;
    const asked = { model: shown.name, field, search, limit: WORDS.listed_values };
    if (model.task !== "binary") return windowValues(shown, field);
    const answer = ask("worst", asked, periodAsked(shown, current));
    // Paper cannot wait for an answer.
    return answer.error || (printing && !answer.data)
      ? windowValues(shown, field)
      : answered(answer, (own) => worstValues(shown, own));
  });
  return tables.some(Boolean) && card("segments", "Segments", null, tables);
}

const nameColumn = (shown, field) => ({
  title: field,
  isName: true,
  value: ({ value }) => value,
  cell: ({ value }) => partLink(shown, { field, value }),
});

const figureColumn = (task, key, figuresOf, lead = "") => ({
  title: [titled(task, key), lead],
  value: (row) => figuresOf(row)[key],
  cell: (row) => withInterval(task, key, figuresOf(row)),
});

/** By the loss reported so far, which reaches up to now. */
function worstValues(shown, { field, rows: all, total, every_value: everyValue, ...period }) {
  const rows = all.filter(
    (row, rank) => !printing || rank < PRINTED_VALUES || row.excess_loss_at_least,
  );
  const late = Boolean(shown.model.current);
  // Little of a window that ends now is final.
  const isRecent = late && LIVE && shown.windowName !== "all";
  const most = d3.max(rows, (row) => row.excess_loss_at_least);
  const excess = {
    title: "Excess loss",
    value: (row) => row.excess_loss,
    cell: ({ excess_loss: loss, excess_loss_at_least: least }) => [
      signed(loss, "money"),
      bar(least / most),
      loss > 0 && el("small", least ? `at least ${number(least, "money")}` : "may be chance"),
    ],
  };
  const columns = [
    nameColumn(shown, field),
    excess,
    column("Loss", "loss", "money"),
    column("Events", "events", "count"),
    column("Missed", "missed", "weight"),
    column("Caught", "caught", "weight"),
    ...(isRecent ? [] : ["recall", "precision"]).map((key) =>
      figureColumn("binary", key, (row) => row.final, late && ", final"),
    ),
  ];
  return (
    (rows.length > 0 || view[`${field}.find`]) && [
      listing(field, field, columns, rows),
      note(
        "Worst first: by the loss beyond the model's average that chance does not explain",
        period.start && `, ${spanOf(period)}`,
        late ? ", from the labels so far. " : ". ",
        total > rows.length && `These are the worst ${rows.length} of ${number(total, "count")}. `,
        !everyValue &&
          rows.some(({ value }) => value === "(other)") &&
          "With a ledger, the values in (other) are ranked too.",
      ),
    ]
  );
}

function windowValues(shown, field) {
  const { final, model } = shown;
  const { worst_by: worst, sign } = segmentLayout(model.task, final);
  const rows = d3.sort(Object.entries(final?.segments[field] ?? {}), ([, figures]) =>
    present(figures[worst]) ? -sign * figures[worst] : Infinity,
  );
  const figuresOf = ({ figures }) => ({ ...figures, withheld: final.withheld });
  const columns = segmentColumns(model.task, final).map((key) =>
    figureColumn(model.task, key, figuresOf),
  );
  return (
    rows.length > 0 && [
      listing(
        field,
        field,
        [nameColumn(shown, field), ...columns],
        rows.map(([value, figures]) => ({ value, figures })),
      ),
      el("p", periodOf(shown, `Worst first: ${declared(model.task, worst).title}`)),
    ]
  );
}

// The missed frauds or the false alarms, one by one.

const MISTAKES = { missed: "Missed frauds", false_alarm: "False alarms" };

const mistakesLinks = ({ name }) =>
  LIVE &&
  el(
    "p.controls",
    Object.entries(MISTAKES).map(([kind, title]) =>
      link({ model: name, mistakes: kind }, `List the ${title.toLowerCase()}`),
    ),
  );

function mistakesSection({ name, model, final, current = final }, part, period, usual) {
  if (model.task !== "binary") return null;
  if (!LIVE)
    return note(
      "A saved report holds no single transactions. The page of a running monitor lists them.",
    );
  const kind = Object.hasOwn(MISTAKES, view.mistakes) ? view.mistakes : usual;
  const [asked, offset] = [{ model: name, kind, ...part }, offsetOf("mistakes")];
  const kinds = Object.entries(MISTAKES).map(([own, title]) =>
    toggle(title, own === kind, () => change({ mistakes: own, "mistakes.page": null })),
  );
  const list = ({ total, amount, rows }) => {
    const sum = amount > 0 && `, for ${number(amount, "money")}`;
    const href = apiUrl("mistakes.csv", { ...asked, ...period });
    const download = el("a", { href, download: `${kind}.csv` }, "Download all as CSV");
    return [
      el(
        "p",
        { id: "total" },
        el("strong", `${number(total, "count")} so far`, sum),
        (period.from || period.to) && `, ${spanOf({ start: period.from, end: period.to })}`,
        sum ? ". The largest come first." : ".",
      ),
      total > 0 && [
        mistakesTable(MISTAKES[kind], rows, Object.keys(current?.segments ?? {}), model.versions),
        el("div.controls", download, pager("mistakes", offset, total)),
      ],
    ];
  };
  const answer = ask("mistakes/page", { ...asked, offset, limit: PAGE_ROWS }, period);
  const title = [MISTAKES[kind], partName(part)].filter(Boolean).join(": ");
  return card("mistakes", title, el("div.toggles", kinds), answered(answer, list));
}

function mistakesTable(title, rows, fields, hasVersions) {
  const columns = [
    ["Id", ({ id }) => id],
    ["Time, UTC", ({ time }) => moment(time)],
    ["Amount", ({ amount }) => (present(amount) ? fixed(amount, 2) : null)],
    ["Score", (row) => score(row.score)],
    ...fields.map((field) => [field, ({ segments }) => segments[field]]),
    hasVersions && ["Version", ({ version }) => version],
    ["Labelled", (row) => moment(row.label_time)],
  ].filter(Boolean);
  const header = columns.map(([heading]) => heading);
  const cells = rows.map((row) => columns.map(([, cell]) => cell(row) ?? UNDEFINED));
  return table(title, header, cells);
}

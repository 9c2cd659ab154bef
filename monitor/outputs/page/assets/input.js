// Versions, the full list of figures, and what was read.

/** A version whose labels are still to come shows only what needs none. */
function versionsSection(shown) {
  const { model, windowName, final } = shown;
  const { task, versions = [] } = model;
  const keys = segmentColumns(task, final);
  const rows = d3.reverse(versions).flatMap(({ version, windows, current, ...seen }) => {
    const figures = windows[windowName] ?? current?.[windowName];
    if (!figures) return [];
    const times = [seen.first_seen, seen.last_seen].map((time) => (time ? moment(time) : ""));
    return [
      [
        partLink(shown, { version }),
        ...times,
        ...keys.map((key) => withInterval(task, key, figures)),
      ],
    ];
  });
  const header = ["Version", "First seen", "Last seen", ...keys.map((key) => titled(task, key))];
  const lead = model.current ? "Latest first. Recent ones await their labels" : "Latest first";
  return (
    rows.length > 0 &&
    card("versions", "Versions", el("span.note", lead), table("Versions", header, rows))
  );
}

function figuresSection({ model: { task }, final }) {
  const known = (key) => key in final && (present(final[key]) || !key.endsWith("_bounds"));
  const rows = Object.entries(WORDS.figures[task])
    .filter(([key, { keyed }]) => !keyed && known(key))
    .map(([key, { title, help }]) => [title, figure(task, key, final), el("span.help", help)]);
  for (const [rate, recall] of Object.entries(final.recall_at_fpr ?? {})) {
    const { help, unit } = declared(task, "recall_at_fpr");
    rows.push([`Recall at fpr ${shortPercent(rate)}`, number(recall, unit), el("span.help", help)]);
  }
  const further = Object.entries(final.thresholds ?? {}).map(
    ([threshold, { precision, recall }]) => [
      threshold,
      number(precision, "ratio"),
      number(recall, "ratio"),
    ],
  );
  const content = () => [
    table("All figures", ["Figure", "Value", el("span.help", "Meaning")], rows),
    further.length > 0 &&
      table("Further thresholds", ["Threshold", "Precision", "Recall"], further),
    task === "binary" && classTable(final.classes),
  ];
  return el(
    "section.card",
    { id: "figures" },
    fold("figures", "All figures, and what they mean", content),
  );
}

function inputSection({ events, labels }) {
  const counts = [
    [events.accepted, "events accepted"],
    [events.rejected, "rejected"],
    [events.skipped || null, "skipped, because a backfill had counted them"],
    ...Object.entries(events.bad_values).map(([name, n]) => [n, `with an unreadable ${name}`]),
    [labels?.received, "labels received"],
    [labels?.unmatched, "of them unmatched"],
  ].filter(([count]) => present(count));
  const rejects = Object.entries(events.rejected_by_reason)
    .sort((a, b) => b[1] - a[1])
    .map(([reason, count]) => [
      el("code", reason),
      number(count, "count"),
      el("span.help", WORDS.reasons[reason]),
    ]);
  return card(
    "input",
    "Input and settings",
    null,
    !LIVE && ABOUT && facts(...Object.entries(ABOUT.inputs)),
    el("p", `${counts.map(([count, what]) => `${number(count, "count")} ${what}`).join(", ")}.`),
    rejects.length > 0 &&
      table("Rejected events", ["Rejected for", "Events", el("span.help", "Meaning")], rejects),
    labels && Object.keys(labels.sources).join() !== "feed" && sourcesTable(labels.sources),
    ABOUT && fold("settings", "Settings", settingsTable),
  );
}

function sourcesTable(sources) {
  const rows = Object.entries(sources).map(([name, own]) => [
    name,
    number(own.received, "count"),
    present(own.match_rate) ? `${(100 * own.match_rate).toFixed(1)}%` : "",
    number(own.passed_over, "count"),
    Object.keys(own.delay).find((age) => own.delay[age] >= 0.9) ?? "",
    own.complete_until ? moment(own.complete_until) : "No label yet",
    el("span.caveat", [own.stopped ? "Stopped." : "", ...own.faults].join(" ")),
  ]);
  const columns = ["Labels", "Matched", "Passed over", "90% within", "Complete until", "Trouble"];
  return table("Sources of labels", ["Source", ...columns], rows);
}

function settingsTable() {
  const rows = Object.entries(ABOUT.settings).map(([key, value]) => [
    el("code", key),
    el("code.help", value),
  ]);
  return [
    rows.length > 0 && table("Settings", ["Setting", el("span.help", "Value")], rows),
    note(`What is not listed has its default in monitor ${ABOUT.version}.`),
  ];
}

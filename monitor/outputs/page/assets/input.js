// What was read, and with which settings.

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

/** The curve has few ages, so the time by which 90% have come lies between two of them. */
function usualDelay(curve) {
  const ages = Object.keys(curve);
  const place = ages.findIndex((age) => curve[age] >= 0.9);
  return ages.slice(Math.max(place - 1, 0), place + 1).join(" to ");
}

function sourcesTable(sources) {
  const rows = Object.entries(sources).map(([name, own]) => [
    name,
    number(own.received, "count"),
    number(own.match_rate, "ratio"),
    number(own.passed_over, "count"),
    usualDelay(own.delay),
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

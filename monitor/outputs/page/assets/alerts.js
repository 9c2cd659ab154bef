// The doubts and the incidents of all models, in plain words.

/** What silence means while the monitor does not see the present. */
const SILENCES = {
  behind: "Behind: the latest events have not been judged",
  blind: "Blind: a failing model would raise no alert",
  down: "Alerts are not known",
};

const TINTS = { page: "alarmed", ticket: "unsure" };

function doubtsSection({ models }) {
  const items = Object.entries(models).flatMap(([model, { doubts }]) =>
    doubts.map(({ reason, message, start, end }) =>
      el(
        "li",
        el(
          "div",
          el("strong", reason),
          " ",
          modelLink(model),
          el("div.note", start && `from ${moment(start)}`, end && ` to ${moment(end)}`),
        ),
        el("p", message),
      ),
    ),
  );
  const title = el("h2", "The data contradicts the settings, so some figures are withheld");
  const list = el("ul.episodes", items);
  if (printing && !items.length) return note("No doubt stands about the data.");
  return items.length > 0 && el("section.card.unsure", { id: "doubts" }, title, list);
}

const modelLink = (model) => el("a.name", { href: addressOf({ model }) }, model);

const isOpen = ({ state }) => state === "open";

const openIncidents = ({ incidents }) =>
  d3.sort(d3.reverse(incidents).filter(isOpen), ({ severity }) => severity);

function alertsSection(report, intake) {
  const open = openIncidents(report);
  const resolved = d3.reverse(report.incidents).filter((incident) => !isOpen(incident));
  const list = (incidents) => el("ul.episodes", incidents.map(incidentItem));
  const silence = SILENCES[intake?.state];
  const title = report.period
    ? `${report.incidents.length ? counted(report.incidents.length, "incident") : "No incident"} in this period`
    : open.length
      ? `${counted(open.length, "incident")} ${open.length === 1 ? "is" : "are"} open`
      : (silence ?? "No incident is open");
  const tint = TINTS[open[0]?.severity] ?? (silence ? "unsure" : "");
  return el(
    `section.card.${tint}`,
    { id: "alerts" },
    el("h2", { "aria-live": "polite" }, title),
    intake?.cause && el("p.caveat", { id: "cause" }, intake.cause),
    list(report.period ? report.incidents : open),
    !report.period && readiness(report),
    !report.period &&
      resolved.length > 0 &&
      fold("resolved", `${resolved.length} resolved`, () => list(resolved)),
  );
}

const severityOf = (incident) =>
  el("strong.severity", isOpen(incident) ? incident.severity : `resolved ${incident.severity}`);

function incidentItem(incident) {
  const { id, model, description, also } = incident;
  const times = ["opened", "paged", "resolved"]
    .filter((key) => incident[key])
    .map((key) => el("div.note", `${key} ${moment(incident[key])}`));
  const more = printing
    ? [also.map((message) => note(`Also: ${message}.`)), evidence(incident)]
    : link({ model, incident: id }, "Investigate");
  return el(
    "li",
    { "data-key": id },
    el("div", severityOf(incident), " ", modelLink(model), times),
    el("div", el("p", description), more),
  );
}

const evidence = ({ episodes }) =>
  el(
    "ul.evidence",
    episodes.map(({ alert, change, resolution }) =>
      el(
        "li",
        el("strong", { title: WORDS.alerts[alert].help }, WORDS.alerts[alert].title),
        ` ${change} `,
        resolution && WORDS.resolutions[resolution],
      ),
    ),
  );

/** What cannot alert, so that its silence is not taken for good news. */
function readiness(report) {
  const gaps = Object.entries(report.models).flatMap(([name, { detectors }]) =>
    gapsOf(detectors).map((gap) => ({ gap, name })),
  );
  return [...d3.group(gaps, ({ gap }) => gap)].map(([gap, models]) =>
    note(
      `${gap}:`,
      models.map(({ name }) => [" ", el("span.name", name)]),
    ),
  );
}

function gapsOf(detectors) {
  const alerts = Object.keys(detectors);
  if (!alerts.length) return [WORDS.caveats.unwatched];
  return Object.entries(WORDS.readiness).flatMap(([state, meaning]) => {
    const waiting = alerts.filter((alert) => detectors[alert] === state);
    const titles = waiting.map((alert) => WORDS.alerts[alert].title.toLowerCase());
    return waiting.length ? [`${meaning} (${titles.join(", ")})`] : [];
  });
}

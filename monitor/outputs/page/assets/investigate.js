// From a page to its cause: an incident, and one segment value or version.

const PART = ["field", "value", "version"];
const PART_TRENDS = {
  ...TRENDS,
  binary: ["recall", "cost_per_event", "flag_rate", "missed", "loss", "mean_score"],
};

const partName = ({ field, value, version }) =>
  field ? `${field} = ${value}` : version && `version ${version}`;

const partOf = (segment) => {
  const [[field, value] = []] = Object.entries(segment ?? {});
  return { field, value };
};

function partLink({ name: model }, part, text = part.value ?? part.version) {
  return canAsk("timeline", { model, ...part }) && !printing
    ? link({ model, ...part }, text)
    : text;
}

const backLink = ({ name }) => el("p.back", link({ model: name }, "← Overview"));

/** The id of any of its episodes finds it too: late data can put a new one first. */
const linkedIncident = ({ incidents }) =>
  incidents.find(({ id }) => id === view.incident) ??
  incidents.findLast(({ episodes }) => episodes.some(({ id }) => id === view.incident));

function incidentView(shown, incident) {
  const { model, description, causes, episodes, opened, resolved } = incident;
  const began = d3.min(episodes, (own) => own.change_start ?? own.opened);
  const part = partOf([...causes, ...episodes].find(({ segment }) => segment)?.segment);
  // As long before the change as it has lasted, so that the eye has a baseline.
  const lasted = Date.parse(resolved ?? shown.report.clock) - Date.parse(began);
  const from = began && d3.utcDay(Date.parse(began) - Math.max(14 * DAY, lasted)).toISOString();
  const times = { Began: began, Opened: opened, Paged: incident.paged, Resolved: resolved };
  const kind = incident.alerts.join() === "false_positive_rise" ? "false_alarm" : "missed";
  return [
    backLink(shown),
    el(
      `section.card.${isOpen(incident) ? TINTS[incident.severity] : ""}`,
      { id: "incident" },
      el(
        "header",
        el("h2", severityOf(incident), " for ", model),
        LIVE && el("a", { href: "runbook#modelincident" }, "Runbook"),
      ),
      el("p.verdict", description),
      facts(...Object.entries(times).map(([name, time]) => [name, time && `${moment(time)} UTC`])),
      el("h3", "Why, likeliest first"),
      causes.length
        ? el(
            "ol",
            causes.map((cause) => causeItem(shown, cause)),
          )
        : note("No segment, release or input stands out."),
      el("h3", "What changed"),
      evidence(incident),
    ),
    part.field && canAsk("timeline", { model, ...part }) && timelineSection(shown, part, { from }),
    trendSection(shown, "Over time: all traffic"),
    opened && mistakesSection(shown, part, { from: began, to: resolved }, kind),
  ];
}

function causeItem(shown, { kind, name, segment, message }) {
  const parts = [segment && partOf(segment), kind === "version" && { version: name }];
  const offered = parts.filter(
    (part) => part && canAsk("timeline", { model: shown.name, ...part }),
  );
  return el(
    "li",
    // An input's name begins its sentence, and must stay as it is spelled.
    `${kind === "feature" ? message[0] : message[0].toUpperCase()}${message.slice(1)}. `,
    offered.map((part) => [partLink(shown, part, `Open ${partName(part)}`), " "]),
    kind === "feature" &&
      link({ model: shown.name, open: `feature ${name}`, at: "features" }, "Open this input"),
  );
}

function partView(shown) {
  const { final, current = final } = shown;
  const part = pick(view, PART);
  const period = periodAsked(shown, current);
  const isWhole = view.zoom || shown.windowName === "all";
  const charted = hasPeriod() ? period : { from: isWhole ? current?.start : null };
  return [
    backLink(shown),
    partName(part) && [
      partHeadline(shown, part),
      timelineSection(shown, part, charted, zoom(shown, "Recent weeks")),
    ],
    mistakesSection(shown, part, period, "missed"),
  ];
}

function partHeadline({ model, name, windowName, final, current }, part) {
  const version = model.versions?.find((own) => own.version === part.version);
  const row = (id, title, window, ofVersion) => {
    const figures = ofVersion?.[windowName] ?? window?.segments[part.field]?.[part.value];
    const keys =
      figures &&
      [...new Set([...HEADLINES[model.task], ...WITHOUT_LABELS])].filter((key) => key in figures);
    return (
      figures &&
      basisRow(id, model.current && title, window, tiles(model.task, keys.slice(0, 5), figures))
    );
  };
  return card(
    "part",
    `${name}: ${partName(part)}`,
    null,
    row("final", "Final", final, version?.windows),
    row("current", "Current", current, version?.current),
  );
}

function timelineSection(shown, part, period, aside) {
  const charts = (trend) => {
    if (!trend.start.length) return note("It has no events in this period.");
    return trendCharts(
      shown,
      PART_TRENDS[shown.model.task].map((key) => [key, trend]),
      { part },
    );
  };
  const answer = ask("timeline", { model: shown.name, ...part }, period);
  return card("timeline", `Over time: ${partName(part)}`, aside, answered(answer, charts));
}

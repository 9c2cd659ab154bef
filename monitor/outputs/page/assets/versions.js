// A model's versions, the latest first.

/** A version whose labels are still to come shows only what needs none. */
function versionsSection(shown) {
  const { model, windowName, final } = shown;
  const { task, versions = [] } = model;
  const keys = segmentColumns(task, final);
  const rows = d3.reverse(versions).flatMap(({ version, windows, current, ...seen }) => {
    const figures = windows[windowName] ?? current?.[windowName];
    if (!figures) return [];
    const times = [seen.first_seen, seen.last_seen].map((time) => (time ? moment(time) : ""));
    return [[partLink(shown, { version }), ...times, ...cellsOf(task, keys, figures)]];
  });
  const header = ["Version", "First seen", "Last seen", ...headings(task, keys)];
  const lead = model.current ? "Latest first. Recent ones await their labels" : "Latest first";
  return (
    rows.length > 0 &&
    card("versions", "Versions", el("span.note", lead), table("Versions", header, rows))
  );
}

// The full list of figures, with their meanings.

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

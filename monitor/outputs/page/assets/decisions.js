// What production decided, word by word, and what the model alone would have.

function decisionsSection(shown) {
  const { final, current } = shown;
  const tables = [
    final?.events > 0 && final.decisions && byDecision(current ? "Final" : "Decision", final),
    current?.decisions && [
      byDecision("Current", current),
      note("Until the labels are in, only verdicts tell a fraud rate."),
    ],
    final?.events > 0 && final.model_alone && modelAlone(final),
  ].filter(Boolean);
  return (
    tables.length > 0 &&
    card("decisions", "Production's decisions", final?.events > 0 && periodOf(shown), tables)
  );
}

function byDecision(name, { decisions }) {
  const rows = Object.entries(decisions).map(([word, figures]) => [
    word,
    ...WORDS.decisions.map((key) =>
      number(figures[key], declared("binary", `decision_${key}`).unit),
    ),
  ]);
  const header = WORDS.decisions.map((key) => titled("binary", `decision_${key}`));
  return el("div.field", table(`By decision: ${name}`, [name, ...header], rows));
}

function modelAlone(final) {
  const { model_alone: alone, withheld } = final;
  const rows = [
    ["Production", final],
    [`The model alone, from ${score(alone.threshold)}`, { ...alone, withheld }],
  ].map(([name, figures]) => [name, ...WORDS.alone.map((key) => figure("binary", key, figures))]);
  const header = headings("binary", WORDS.alone);
  return el("div.field", table("The model alone", ["Decided by", ...header], rows));
}

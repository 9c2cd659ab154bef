// Two models or versions, judged on the same transactions at an equal flag rate.

function compareSection(shown) {
  if (shown.model.task !== "binary") return null;
  if (LIVE) return chosenPair(shown);
  const saved = (SAVED.answers ?? []).filter(([path]) => path === "compare");
  const tables = saved.map(([, , result]) => comparison(result));
  return tables.length > 0 && card("compare", "Compare", null, tables);
}

/** At first the model and another, or else its two latest versions. */
function chosenPair(shown) {
  const { report, name, model } = shown;
  const binary = Object.entries(report.models).filter(([, { task }]) => task === "binary");
  const versionsOf = (own, { versions = [] }) =>
    versions.filter((seen) => seen.first_seen).map(({ version }) => `${own}@${version}`);
  const names = binary.flatMap(([own, figures]) => [own, ...versionsOf(own, figures)]);
  const other = binary.find(([own]) => own !== name)?.[0];
  const usual = other === undefined ? versionsOf(name, model).slice(-2) : [name, other];
  if (usual.length < 2) return null;
  const [a, b] = [view.a ?? usual[0], view.b ?? usual[1]];
  const choice = (side, chosen, taken) => {
    const options = names.filter((own) => own !== taken).map((own) => [own]);
    return menu(`compare-${side}`, side.toUpperCase(), options, chosen, (own) =>
      change({ a, b, [side]: own }),
    );
  };
  const answer = ask("compare", { a, b }, periodAsked(shown, shown.final));
  return card(
    "compare",
    "Compare",
    el("div.controls", choice("a", a, b), choice("b", b, a)),
    answered(answer, comparison),
  );
}

function comparison(result) {
  const { a, b, paired } = result;
  const rows = WORDS.compared.map((key) => {
    const { unit } = declared("binary", key);
    const difference = `${key}_difference`;
    return [
      titled("binary", key),
      ...[a, b].map((side) => number(side[key], unit)),
      signed(result[difference] ?? result[`${difference}_bounds`], unit),
      signed(result[`${difference}_interval`], unit),
    ];
  });
  const alone = [result.only_a, result.only_b].map((frauds) => number(frauds, "weight"));
  if (paired) rows.push(["Frauds that only it catches", ...alone, "", ""]);
  rows.push(["At the threshold", score(a.threshold), score(b.threshold), "", ""]);
  return [
    el("p.verdict", result.verdict),
    table(
      "Comparison",
      ["Figure", `A: ${a.name}`, `B: ${b.name}`, "B less A", "95% interval"],
      rows,
    ),
    note(
      `${counted(result.events, "event")}${paired ? " that both scored" : ""}`,
      result.start && `, ${spanOf(result)}`,
      `. Each flags ${number(result.flag_rate, "ratio")}. `,
      result.notes.join(" "),
    ),
  ];
}

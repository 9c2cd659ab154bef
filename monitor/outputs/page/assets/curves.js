// The models' curves on top of each other, calibration, and predicted against actual.

const COLOURS = 6;
const BY_MODEL = ["events", "roc_auc", "average_precision", "recall", "precision", "cost_per_event"];

/** The models that have curves. Only those with the chosen one's traffic are drawn beside it. */
function rivals({ report, name, windowName, final }) {
  const all = Object.entries(report.models)
    .map(([own, model]) => ({ name: own, window: model.windows[windowName], chosen: own === name }))
    .filter(({ window }) => window?.curve)
    .map((own) => ({ ...own, alike: Math.abs(own.window.events / final.events - 1) <= 0.01 }));
  const others = all.filter(({ chosen, alike }) => alike && !chosen).slice(0, COLOURS - 1);
  const drawn = all.filter((rival) => rival.chosen || others.includes(rival));
  return all.map((rival) => ({
    ...rival,
    colour: drawn.includes(rival) && `model-${drawn.indexOf(rival)}`,
  }));
}

/** The curve, or its worst and its best case. */
function lines(curve, across, up) {
  const xs = across === "recall" ? endsOf(curve, across) : d3.reverse(endsOf(curve, across));
  return endsOf(curve, up).map((ys, end) => d3.zip(xs[end], ys));
}

const diagonal = (...values) => values.map((value) => [value, value]);

function curvesSection(shown) {
  if (!shown.final.curve) return null;
  const all = rivals(shown);
  const drawn = all.filter(({ colour }) => colour).sort((a, b) => a.chosen - b.chosen);
  const byTraffic = d3.group(all, ({ alike }) => alike);
  const tried = triedStop(shown);
  const overlay = (options, across, up, chance) =>
    chart({ ...options, y: SHARES, size: "tall" }, (marks) => [
      chance && marks.line("ideal", chance),
      drawn.map(({ window, colour, chosen }) => {
        const point = (chosen && tried) || window;
        return el(
          `g.${colour}`,
          lines(window.curve, across, up).map((own) =>
            marks.line(chosen ? "chosen" : "rival", own),
          ),
          marks.dot(chosen ? "point" : "hollow", [point[across], point[up]], chosen ? 5 : 4),
        );
      }),
    ]);
  const isLinear = isUnfolded("linear-roc");
  const chance = diagonal(...d3.range(-12, 0.01, 0.05).map((power) => 10 ** power));
  const rates = logShares(
    drawn.flatMap(({ window }) => endsOf(window.curve, "false_positive_rate").flat()),
  );
  return card(
    "curves",
    "Curves",
    periodOf(shown),
    el(
      "div.columns",
      overlay(
        {
          id: "roc",
          title: "ROC: recall, by false alarms",
          aside: toggle("Linear", isLinear, () => unfold("linear-roc"), "linear-roc"),
          x: isLinear ? SHARES : rates,
          xTitle: `False positive rate${isLinear ? "" : " (logarithmic)"}. Dashed: chance`,
        },
        "false_positive_rate",
        "recall",
        chance,
      ),
      overlay(
        { id: "pr", title: "PR: precision, by recall", x: SHARES, xTitle: "Recall" },
        "recall",
        "precision",
      ),
      calibrationChart(shown.final.calibration, drawn.at(-1).colour),
    ),
    drawn.some(({ window }) => onlyBounds(window)) &&
      note(
        "With blocked traffic a model has two lines: the worst and the best case of each threshold.",
      ),
    modelsTable("Model", byTraffic.get(true)),
    !printing && modelsTable("On other traffic, so not comparable", byTraffic.get(false)),
  );
}

function modelsTable(title, models = []) {
  const rows = models.map(({ name, window, colour, chosen }) => [
    [colour && el(`span.key.${colour}`), el(chosen ? "strong" : "span", name)],
    window.trend ? dayOf(window.trend.start[0]) : UNDEFINED,
    ...cellsOf("binary", BY_MODEL, window),
  ]);
  const header = [title, "From", ...headings("binary", BY_MODEL)];
  return rows.length > 0 && el("div.field", table(title, header, rows));
}

function calibrationChart(calibration, colour) {
  if (!calibration)
    return noChart("calibration", "Calibration", "Raw scores are not probabilities.");
  const points = d3.zip(calibration.score, calibration.fraud_rate);
  const both = logShares(points.flat());
  const options = {
    id: "calibration",
    title: "Calibration: fraud rate, by score",
    xTitle: "Mean score (logarithmic)",
  };
  return chart({ ...options, x: both, y: both, size: "tall" }, (marks) => [
    marks.line("ideal", diagonal(0, 1)),
    el(
      `g.${colour}`,
      marks.line("rival", points),
      points.map((point) => marks.dot("solid", point, 3)),
    ),
  ]);
}

function scatterSection(shown) {
  const { sample } = shown.final;
  if (!sample) return null;
  const points = d3.zip(sample.actual, sample.prediction);
  const errors = points.map(([actual, prediction]) => [actual, prediction - actual]);
  const [low, high] = d3.extent(points.flat());
  const x = spreading(points.flat());
  const scatter = (options, dots, ideal) =>
    chart(
      { ...options, x, xTitle: x.isLog ? "Actual (logarithmic)" : "Actual", size: "tall" },
      (marks) => [marks.line("ideal", ideal), dots.map((dot) => marks.dot("sample", dot, 3))],
    );
  const errorScale = spreading([0, ...errors.map(([, error]) => error)]);
  const noError = [low, high].map((actual) => [actual, 0]);
  return card(
    "sample",
    "Predicted against actual",
    periodOf(shown),
    el(
      "div.columns",
      scatter({ id: "scatter", title: "Predicted", y: x }, points, diagonal(low, high)),
      scatter({ id: "errors", title: "Predicted less actual", y: errorScale }, errors, noError),
    ),
    note(
      `A random sample of ${points.length} events. On the dashed line, the prediction is right.`,
    ),
  );
}

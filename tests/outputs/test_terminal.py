import copy
import re

import pytest
from sklearn import metrics

from monitor.outputs.formats import UNDEFINED
from monitor.outputs.terminal import print_report
from tests.support import sample_reports as samples


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(report, model=None, columns=80):
        monkeypatch.setenv("COLUMNS", str(columns))
        print_report(report | {"models": {model: report["models"][model]}} if model else report)
        return capsys.readouterr().out

    return run


def row(text, name):
    """The cells of the first row with that name."""
    return re.search(rf"^ *{re.escape(name)}  +(.*)$", text, re.MULTILINE)[1].split()


def prose(text):
    return " ".join(text.split())


def test_binary_figures_are_scikit_learns_to_three_decimals(printed):
    events = samples.scored_events()
    label, score = (events[key][events["model"] == "champion"] for key in ("label", "score"))
    flagged = score >= 0.5
    tn, fp, fn, tp = metrics.confusion_matrix(label, flagged).ravel()
    text = printed(samples.scored(), "champion")

    shares = {
        "Recall": [metrics.recall_score(label, flagged)],
        "Precision": [metrics.precision_score(label, flagged)],
        "Accuracy": [metrics.accuracy_score(label, flagged)],
        "Baseline accuracy": [1 - label.mean()],
        "ROC AUC": [metrics.roc_auc_score(label, score)],
        "Average precision": [metrics.average_precision_score(label, score)],
        "0.25": [f(label, score >= 0.25) for f in (metrics.precision_score, metrics.recall_score)],
        "Macro average": metrics.precision_recall_fscore_support(label, flagged, average="macro")[
            :3
        ],
    }
    for name, values in shares.items():
        assert row(text, name) == [f"{value:.3f}" for value in values], name
    counts = {"Caught (TP)": tp, "Missed (FN)": fn, "False alarms (FP)": fp, "Passed (TN)": tn}
    for name, count in (counts | {"Cost": 500 * fn + 10 * fp}).items():
        assert row(text, name) == [f"{count:,}"], name

    best = score >= float(row(text, "Best threshold")[0])
    assert row(text, "Best cost") == [f"{500 * sum(label & ~best) + 10 * sum(~label & best):,}"]
    assert re.findall(r"^(AT|DE|FR) ", text, re.MULTILINE)[0] == "DE"


def test_regression(printed):
    events = samples.regression_events()
    text = printed(samples.regression())
    oracles = {"MAE": metrics.mean_absolute_error, "R²": metrics.r2_score}
    for name, oracle in oracles.items():
        assert row(text, name) == [f"{oracle(events['actual'], events['prediction']):.3f}"]


def test_multiclass_has_the_actual_class_down_the_side(printed):
    matrix = printed(samples.multiclass()).split("Actual class down")[1]
    assert row(matrix, "Actual") == ["__proto__", "cat", "constructor"]
    assert row(matrix, "cat") == ["0", "7", "2"]


def test_undefined_is_a_dash(printed):
    text = printed(samples.awkward(), "no labels")
    for name in ("Recall", "Precision", "ROC AUC", "Cost", "Best threshold"):
        assert row(text, name) == [UNDEFINED]
    assert row(printed(samples.awkward(), "no fraud"), "Best threshold") == ["flag", "none"]


def test_rejects_assumed_costs_and_incomplete_costs_are_marked(printed):
    text = printed(samples.awkward(), "unpriced")
    assert "2 bad_label: The label is none of" in text
    assert "Costs: false negative 15 + 1 x amount." in prose(text)
    assert "Costs not set, so assumed: false positive 10, true positive 0." in prose(text)
    assert row(text, "Cost") == [f"{2 * (123_456_789_012 + 15):,}*"]
    assert "* Incomplete" in text


def test_late_labels_keep_each_basis_apart(printed):
    text = printed(samples.late())
    top, projected, final, current = re.split("PROJECTED|FINAL|CURRENT", text)
    assert re.search(r"PAGE: model default, opened 2024-04-1.*, paged 2024-04-", top)
    assert "FIRING: Recall drop, found 2024-04-1" in top
    assert prose(top).count("Extra cost") == 1
    assert set(row(projected, "To")) == {"2024-04-30"}
    assert set(row(final, "To")) == {"2024-04-19"}
    recall = samples.late()["models"]["default"]["projected"]["30d"]["recall"]
    assert row(projected, "Recall")[row(projected, "Window").index("30d")] == f"{recall:.3f}"
    assert row(current, "all")[-3] == "30,000"


def test_decisions_the_model_alone_and_the_estimate(printed):
    text, model = printed(samples.three_way()), samples.three_way()["models"]["default"]
    final, so_far = model["windows"]["all"], model["current"]["7d"]["decisions"]["review"]
    assert row(text, "Recall, estimated")[0] == f"{final['recall_estimate']:.3f}"
    assert row(text, "review, 7d")[3] == f"{so_far['fraud_rate']:.3f}"
    assert row(text, "Model alone, from 0.2")[0] == f"{final['model_alone']['flag_rate']:.3f}"


def test_a_blocked_column_gives_bounds_for_the_window_and_its_segments(printed):
    final = printed(samples.partly_blocked()).split("FINAL")[1]
    assert (row(final, "Recall"), row(final, "bounds")) == ([UNDEFINED], ["0.500-0.750"])
    assert row(final, "DE")[2] == "0.500-0.750"


def test_a_blocked_column_leaves_a_projection_only_bounds(printed):
    report = samples.late(blocked_from=0.8)
    window = report["models"]["default"]["projected"]["30d"]
    least, most = window["recall_interval"]
    assert least < samples.true_recall(window["start"], window["end"]) < most
    projected = printed(report).split("PROJECTED")[1]
    assert set(row(projected, "Recall")) == {UNDEFINED}
    assert row(projected, "bounds")[0] == f"{least:.3f}-{most:.3f}"


def test_a_doubt_comes_first_and_marks_what_it_withholds(printed):
    text = printed(samples.doubted())
    assert text.index("DOUBT: scores_contradicted, model default") < text.index("Incidents:")
    assert "--set fields.score=NAME" in prose(text)
    assert (row(text, "ROC AUC"), row(text, "Recall")) == (["withheld"], ["0.500"])
    assert "until this is settled: scores_contradicted" in prose(text)


def test_blocked_traffic_gives_bounds_and_no_value(printed):
    report = samples.late("legit", "blocked")
    final = printed(report).split("FINAL")[1]
    most = report["models"]["default"]["windows"]["all"]["recall_bounds"][1]
    assert set(row(final, "Recall")) == {UNDEFINED}
    assert row(final, "bounds")[0] == f"0.000-{most:.3f}"


@pytest.mark.parametrize("columns", [20, 80, 200])
def test_no_number_is_cut_short(printed, columns):
    report = copy.deepcopy(samples.late())
    windows = report["models"]["default"]["windows"].values()
    for index, window in enumerate(windows):
        window["cost"] = 123_456_789_012_340 + index
    text = printed(report, columns=columns)
    assert all(f"{window['cost']:,}" in text for window in windows)
    assert max(map(len, text.splitlines())) <= max(columns, 64)


def test_names_stay_text(printed):
    text = printed(samples.oddly_named())
    assert "Model [bold red]x[/] :smile: (binary)" in text
    assert r"Model \x1b[2J\x1b]0;title\x07 (binary)" in text
    assert text.replace("\n", "").isprintable()
    assert "\N{HORIZONTAL ELLIPSIS}" not in text
    assert max(map(len, text.splitlines())) <= 80

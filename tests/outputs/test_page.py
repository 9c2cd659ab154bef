"""The page in Chromium: as a file, and polling a scripted monitor."""

import copy
import re
from itertools import pairwise

import pytest
from playwright.sync_api import expect

from monitor.api.analysis import Report
from monitor.commands.cli import app
from monitor.config.settings import Config
from monitor.outputs.page import render_page
from monitor.outputs.report import report as report_from
from tests.support import sample_reports as samples
from tests.support.features import Break, days, model_of, played
from tests.support.process import Monitor
from tests.support.programs import free_port
from tests.support.world import World


@pytest.fixture
def show(page, tmp_path):
    def open_file(report):
        path = tmp_path / "report.html"
        path.write_text(render_page(report), encoding="utf-8")
        page.goto(path.as_uri())

    return open_file


class Scripted:
    """A monitor behind a path prefix, whose next answer the test sets. None is no answer."""

    def __init__(self, page, answer):
        self.page, self.answer = page, answer
        url = f"http://127.0.0.1:{free_port()}/prefix/"
        page.clock.install()
        page.route(
            url, lambda route: route.fulfill(body=render_page(None), content_type="text/html")
        )
        page.route(f"{url}api/**", lambda route: route.fulfill(status=400, body="No ledger."))
        page.route(f"{url}api/report?", self._respond)
        page.goto(url)

    def _respond(self, route):
        match self.answer:
            case None:
                route.abort()
            case int(status):
                route.fulfill(status=status)
            case str(body):
                route.fulfill(body=body)
            case report:
                route.fulfill(json=report)

    def then(self, answer, seconds=3):
        self.answer = answer
        self.page.clock.fast_forward(1000 * seconds)


def value(page, place, key):
    return page.locator(f"{place} [data-key={key}] .value").inner_text()


def centre(page, selector):
    box = page.locator(selector).bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def assert_outcome(page, threshold):
    events = samples.scored_events()
    fraud, score = (events[key][events["model"] == "champion"] for key in ("label", "score"))
    flagged = score >= threshold
    tp, fp = sum(flagged & fraud), sum(flagged & ~fraud)
    fn, tn = sum(fraud) - tp, sum(~fraud) - fp
    counts = {"tp": tp, "fp": fp, "fn": fn, "tn": tn, "cost": 500 * fn + 10 * fp}
    expected = {key: f"{count:,}" for key, count in counts.items()}
    expected["flag_rate"], expected["accuracy"] = (f"{n / 1500:.1%}" for n in (tp + fp, tp + tn))
    expected["f1"] = f"{2 * tp / (2 * tp + fp + fn):.1%}"
    expected["recall"] = f"{tp / (tp + fn):.1%}"
    expected["precision"] = f"{tp / (tp + fp):.1%}" if tp + fp else "\N{EN DASH}"
    shown = {key: value(page, "#threshold", key) for key in expected}
    assert shown == expected
    for curve, axis, share in (("roc", "cy", fn / (tp + fn)), ("pr", "cx", tp / (tp + fn))):
        if tp + fp:
            place = page.locator(f"#{curve} .point").get_attribute(axis)
            assert float(place.removesuffix("%")) == pytest.approx(100 * share, abs=0.01)


def tried(page):
    """The threshold as the reader sees it."""
    return float(page.inner_text("#reading").removeprefix("If flagged from "))


def test_dragging_the_slider_gives_the_counts_of_the_threshold_on_show(page, show):
    show(samples.scored())
    assert_outcome(page, 0.5)
    page.locator("#slider").scroll_into_view_if_needed()
    box = page.locator("#slider").bounding_box()
    page.mouse.move(*centre(page, "#slider"))
    page.mouse.down()
    thresholds = []
    for share in (0.1, 0.4, 0.8):
        x = box["x"] + share * box["width"]
        page.mouse.move(x, box["y"] + 10)
        thresholds.append(tried(page))
        assert_outcome(page, thresholds[-1])
        assert centre(page, "#distribution .tried")[0] == pytest.approx(x, abs=20)
    assert thresholds[0] < thresholds[1] < thresholds[2]


def test_the_slider_works_by_keyboard(page, show):
    show(samples.scored())
    page.press("#slider", "ArrowLeft")
    assert 0.4 < tried(page) < 0.5
    assert_outcome(page, tried(page))
    page.keyboard.press("Home")
    assert_outcome(page, 0)
    page.keyboard.press("End")
    assert_outcome(page, 2)
    page.press("#in-force", "Enter")
    assert_outcome(page, 0.5)
    page.press("#best", "Enter")
    best = samples.scored()["models"]["champion"]["windows"]["all"]["best_cost"]
    assert value(page, "#threshold", "cost") == f"{best:,}"
    assert_outcome(page, tried(page))


def test_models_are_overlaid_and_the_worst_segment_is_first(page, show):
    show(samples.scored())
    for curve in ("#roc", "#pr"):
        lines = page.locator(f"{curve} g path").evaluate_all(
            "all => all.map(p => p.getTotalLength())"
        )
        assert len(set(lines)) == 2
    assert page.locator("#segments tbody th").all_inner_texts()[0] == "DE"
    assert "A miss costs an assumed 500," in page.inner_text("#headline")


def test_versions_are_listed_with_the_latest_first(page, show):
    show(samples.versioned())
    assert page.locator("#versions tbody th").all_inner_texts() == ["v2", "v1"]
    page.click("#figures summary")
    assert "Card precision" in page.locator("#figures").text_content()


def test_projected_and_final_are_told_apart(page, show):
    show(samples.late())
    page.click("#window-30d")
    model = samples.late()["models"]["default"]
    assert value(page, "#projected", "recall") == f"{model['projected']['30d']['recall']:.1%}"
    assert value(page, "#final", "recall") == f"{model['windows']['30d']['recall']:.1%}"
    assert "to 30 Apr 2024" in page.inner_text("#projected")
    assert "to 19 Apr 2024" in page.inner_text("#final")
    assert re.search(r"Recall fell from .* starting about 2024-04-1", page.inner_text("#alerts"))


@pytest.mark.parametrize("unlabelled", ["legit", "unknown"])
def test_no_measured_recall_is_drawn_where_labels_are_still_arriving(page, show, unlabelled):
    show(samples.late(unlabelled))
    line, immature, episode = (
        page.locator(f"#trend-recall {mark}").first.bounding_box()
        for mark in (".line.measured", ".immature", ".lid")
    )
    page.press("#trend-recall [tabindex]", "ArrowLeft")
    assert page.inner_text("#trend-recall .aside").startswith("19 Apr 2024")
    assert centre(page, "#trend-recall .cursor")[0] < immature["x"]
    assert line["x"] < episode["x"] < immature["x"]


def test_blocked_traffic_shows_bounds(page, show):
    report = samples.late("legit", "blocked")
    show(report)
    page.click("#window-all")
    most = report["models"]["default"]["windows"]["all"]["recall_bounds"][1]
    assert value(page, "#final", "recall") == f"0.0% to {most:.1%}"


def test_bounds_that_all_but_meet_are_drawn_as_boldly_as_a_line(page, show):
    show(samples.three_way())
    bounds = page.locator("#trend-cost_per_event .band.edged").first
    assert bounds.get_attribute("d")
    expect(bounds).to_have_css("stroke", "rgb(34, 89, 209)")
    expect(bounds).to_have_css("opacity", "1")


def test_decisions_the_estimate_and_bounded_curves(page, show):
    show(report := samples.three_way())
    page.click("#window-all")
    window = report["models"]["default"]["windows"]["all"]
    assert f"estimated {window['recall_estimate']:.1%}" in page.inner_text("#final")
    decisions = page.inner_text("#decisions")
    assert f"{window['decisions']['review']['fraud_rate']:.1%}" in decisions
    assert "{:.1%} to {:.1%}".format(*window["model_alone"]["recall_bounds"]) in decisions
    page.click("#best")
    point = window["curve"]["threshold"].index(window["best_threshold"])
    ends = (window["curve"][f"recall_{end}"][point] for end in ("lower", "upper"))
    assert value(page, "#threshold", "recall") == "{:.1%} to {:.1%}".format(*ends)


def test_a_blocked_column_gives_bounds_in_the_headline_and_the_segments(page, show):
    show(samples.partly_blocked())
    assert value(page, "#final", "recall") == "50.0% to 75.0%"
    assert "50.0% to 75.0%" in page.inner_text("#segments")


def test_a_doubt_comes_first_and_stands_beside_what_it_withholds(page, show):
    show(samples.doubted())
    assert "--set fields.score=NAME" in page.inner_text("main > section")
    assert [value(page, "#headline", key) for key in ("roc_auc", "recall")] == ["withheld", "50.0%"]
    assert page.inner_text("#headline [data-key=roc_auc] a") == "scores_contradicted"


def test_no_threshold_is_in_force_where_events_carry_decisions(page, show):
    show(samples.decided())
    assert "in force" not in page.inner_text("main").lower()
    assert page.locator(".rule.in-force, #cost-curve .point").count() == 0
    page.click("#best")
    assert page.locator("#cost-curve .point").count() == 1


def test_regression_has_predicted_against_actual(page, show):
    show(samples.regression())
    events = samples.regression_events()
    assert (
        value(page, "#headline", "mae")
        == f"{abs(events['prediction'] - events['actual']).mean():.3f}"
    )
    sums = page.locator("#scatter circle").evaluate_all(
        "dots => dots.map(d => parseFloat(d.getAttribute('cy')) + parseFloat(d.getAttribute('cx')))"
    )
    above = [from_top_and_left < 100 for from_top_and_left in sums]
    assert (len(above), sum(above)) == (150, sum(events["prediction"] > events["actual"]))


def test_multiclass_has_a_confusion_matrix(page, show):
    show(samples.multiclass())
    rows = [row.split() for row in page.locator("#confusion tbody tr").all_inner_texts()]
    assert rows == [
        ["constructor", "0", "3", "0"],
        ["cat", "2", "7", "0"],
        ["__proto__", "0", "0", "1"],
    ]


def test_names_stay_text(page, show):
    report = samples.oddly_named()
    show(report)
    for index, (name, model) in enumerate(report["models"].items()):
        page.select_option("#model", index=index)
        assert page.text_content("#curves strong") == name
        assert value(page, "#threshold", "tp") == str(model["windows"]["all"]["tp"])
    assert len(report["models"]) == len(samples.ODD_NAMES)
    shops = page.locator("#segments tbody th").all_text_contents()
    assert sorted(shops) == sorted(model["windows"]["all"]["segments"]["shop"])
    assert page.evaluate("[window.obeyed, document.images.length]") == [None, 0]


@pytest.mark.parametrize(
    "sample", [samples.awkward, samples.late, samples.oddly_named, samples.doubted]
)
def test_every_view_fits_a_phone_and_shows_no_broken_number(page, show, sample):
    page.set_viewport_size({"width": 380, "height": 700})
    show(sample())
    page.click("#figures summary")
    for index in range(len(sample()["models"])):
        page.select_option("#model", index=index)
        for window in page.locator("nav button").all() or [None]:
            if window:
                window.dispatch_event("click")
            assert page.evaluate("document.documentElement.scrollWidth") <= 380
            assert not re.search(r"NaN|Infinity|undefined|null|∞", page.inner_html("#page"))


def test_without_labels_the_scores_show_undefined_is_a_dash_and_an_incomplete_cost_is_marked(
    page, show
):
    show(samples.awkward())
    page.select_option("#model", "no labels")
    assert [value(page, "#headline", key) for key in ("events", "mean_score")] == ["4", "0.150"]
    expect(page.locator("#scores #distribution")).to_be_visible()
    page.select_option("#model", "no fraud")
    assert value(page, "#headline", "recall") == "\N{EN DASH}"
    page.select_option("#model", "unpriced")
    assert value(page, "#headline", "cost") == f"{2 * (123_456_789_012 + 15):,}*"
    assert "bad_label" in page.inner_text("#input")


def test_the_file_asks_for_nothing_and_may_not(page, show):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    show(samples.scored())
    assert requests == [page.url]
    refused = page.evaluate("""() => new Promise((resolve) => {
        addEventListener("securitypolicyviolation", (event) => resolve(event.violatedDirective));
        fetch("data:,x").then(() => resolve("fetched"), () => {});
    })""")
    assert refused == "connect-src"


def test_an_incident_is_one_story_with_an_address(page):
    report = copy.deepcopy(samples.late())
    (incident,) = report["incidents"]
    report["models"] = {"other": report["models"]["default"], **report["models"]}
    Scripted(page, report)
    expect(page.locator("#alerts h2")).to_have_text("1 incident is open")
    expect(page.locator("#model")).to_have_value("default")
    page.select_option("#model", "other")
    page.click("text=Investigate")
    assert page.url.endswith(f"incident={incident['id']}")
    for _ in range(2):
        expect(page.locator(".evidence strong")).to_have_count(len(incident["episodes"]))
        expect(page.locator("#incident h2")).to_have_text("page for default")
        expect(page.locator("#mistakes")).to_contain_text("No ledger.")
        assert page.inner_text("main").count("Extra cost") == 1
        page.reload()
    page.evaluate("location.hash = 'incident=0'")
    expect(page.locator("#message")).to_contain_text("not on record")


def test_dark_follows_the_system(page, show):
    show(samples.scored())
    for scheme, is_bright in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        assert (int(re.search(r"\d+", colour)[0]) > 128) == is_bright


def test_a_refresh_keeps_the_readers_place(page):
    report = copy.deepcopy(samples.late())
    report["models"]["other"] = samples.late()["models"]["default"] | {"firing": []}
    monitor = Scripted(page, report | {"alerts": [], "incidents": []})
    page.select_option("#model", "other")
    page.click("#window-30d")
    page.click("#figures summary")
    page.press("#slider", "PageDown")
    threshold, place = tried(page), centre(page, "#slider")
    assert page.evaluate("scrollY") > 300

    monitor.then(report)
    expect(page.locator("#alerts")).to_contain_text("Recall fell")
    assert (tried(page), page.input_value("#model")) == (threshold, "other")
    assert centre(page, "#slider") == pytest.approx(place, abs=1)
    expect(page.locator("#slider")).to_be_focused()
    expect(page.locator("#window-30d")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#figures table").first).to_be_visible()
    expect(page.locator(".pill")).to_be_in_viewport()
    expect(page.locator("#status")).to_be_in_viewport()


def test_starting_empty_and_broken_states(page):
    monitor = Scripted(page, 503)
    message, status, alerts = map(page.locator, ("#message", "#status", "#alerts"))
    expect(message).to_contain_text("The monitor is starting")
    monitor.then("<html>Sign in</html>")
    expect(message).to_contain_text("The answer is not a report")
    monitor.then(samples.scored() | {"models": {}})
    expect(message).to_contain_text("No events yet")
    monitor.then(samples.scored() | {"intake": {"state": "live", "cause": None}})
    expect(page.locator("#slider")).to_be_visible()
    expect(status).to_have_text("Live")
    expect(alerts).to_contain_text("No incident is open")
    for answer, words in ((None, "does not answer"), (500, "status 500")):
        monitor.then(answer)
        expect(page.locator("#stale")).to_contain_text(words)
        expect(status).to_have_text("Not updating")
        expect(alerts).not_to_contain_text("No incident is open")
        assert_outcome(page, 0.5)
    for state in ("behind", "blind"):
        monitor.then(samples.scored() | {"intake": {"state": state, "cause": f"Why {state}."}})
        expect(status).to_have_text(state.title())
        expect(alerts).to_contain_text(f"Why {state}.")
        expect(alerts).not_to_contain_text("No incident is open")
    expect(page.locator("#stale")).to_have_count(0)


@pytest.mark.parametrize("in_the_address", [False, True])
def test_with_a_token_the_page_and_its_links_work(browser, tmp_path, in_the_address):
    events, labels = tmp_path / "events.csv", tmp_path / "labels.csv"
    events.write_text("id,score,timestamp\n" + "".join(f"t{n},0.1,2026-01-01\n" for n in range(99)))
    labels.write_text("id,label,timestamp\n" + "".join(f"t{n},1,2026-01-01\n" for n in range(99)))
    settings = {"labels.unlabelled": "unknown", "alerts.min_recall": 0.9}
    typed = None if in_the_address else {"username": "anyone", "password": "s3cret"}
    with (
        Monitor("run", events, "--labels", labels, settings=settings, token="s3cret") as monitor,
        browser.new_context(http_credentials=typed) as context,
    ):
        page = context.new_page()
        page.goto(f"http://{'anyone:s3cret@' * in_the_address}{monitor.address}/")
        page.click("text=Investigate")
        expect(page.locator("#total")).to_contain_text("99 so far")
        with page.expect_download() as download:
            page.click("text=Download all as CSV")
        assert "t98" in download.value.path().read_text()


def test_a_real_monitor_serves_it(page, tmp_path):
    events = tmp_path / "events.csv"
    events.write_text("score,label\n0.9,1\n0.2,1\n0.1,1\n0.7,1\n0.8,1\n0.1,0\n")
    with Monitor("run", events) as monitor:
        monitor.wait_until_accepted(6)
        page.goto(monitor.url)
        assert value(page, "#headline", "recall") == "60.0%"


def test_inputs_are_listed_worst_first_and_open_to_their_values(page, show):
    stream = days(model_of(16, 1), World(days=2), 1, [Break(4, "renamed", 1.6)], upsets=False)
    show(report := report_from(played(stream).snapshot()))
    first = page.locator("#features tbody tr").first
    expect(first).to_contain_text("f.x4Broken")
    first.get_by_role("button").click()
    detail = page.locator("#features .feature")
    expect(detail.get_by_role("row", name=re.compile("^ANDROID"))).to_contain_text("0.0%")
    expect(detail.get_by_role("img", name="Missing")).to_be_visible()
    page.evaluate("(id) => { location.hash = `incident=${id}` }", report["incidents"][0]["id"])
    expect(page.locator("#incident li").first).to_have_text(re.compile(r"^f\.x4 is a new value"))


def test_a_delay_is_given_between_two_ages_of_its_curve(page, show):
    report = copy.deepcopy(samples.late())
    (source,) = report["labels"]["sources"].values()
    report["labels"]["sources"] = {"bank": source | {"delay": {"7d": 0.2, "14d": 0.6, "30d": 1}}}
    show(report)
    expect(page.locator("#input")).to_contain_text("14d to 30d")


def test_a_threshold_can_be_typed_or_fitted_to_a_capacity(page, show):
    show(samples.scored())
    page.fill("[name=threshold]", "0.35")
    page.keyboard.press("Enter")
    assert tried(page) == 0.35
    assert_outcome(page, 0.35)
    legitimate = 1 - samples.scored_events()["label"].mean()
    assert f"flagging nothing: {legitimate:.1%}" in page.inner_text("[data-key=accuracy]")
    page.fill("[name=capacity]", "2%")
    page.keyboard.press("Enter")
    assert 1.5 < float(value(page, "#threshold", "flag_rate").removesuffix("%")) <= 2
    assert_outcome(page, tried(page))


def test_the_address_holds_the_whole_view(page, show):
    show(samples.late())
    for control in ("#window-30d", "text=Only 30d", "#linear-roc", "#figures summary"):
        page.click(control)
    page.press("#slider", "PageDown")
    address, seen = page.url, page.inner_html("#page")
    page.reload()
    assert page.inner_html("#page") == seen
    page.evaluate("location.hash = 'model=nobody'")
    expect(page.locator("#message")).to_contain_text("There is no model “nobody”")
    page.goto(address)
    expect(page.locator("#slider")).to_be_visible()
    assert page.inner_html("#page") == seen


def test_a_jump_to_the_rejects_keeps_the_choices(page, show):
    show(samples.awkward())
    page.select_option("#model", "raw")
    page.click("text=2 rejected")
    page.reload()
    expect(page.locator("#model")).to_have_value("raw")
    expect(page.locator("#input")).to_be_in_viewport()


def test_a_new_deployment_says_when_figures_will_be_final_and_what_verdicts_tell(page, show):
    show(report := samples.young())
    review = report["models"]["default"]["current"]["all"]["decisions"]["review"]
    assert "Jan 2024" not in page.inner_text("main")
    assert "The first final figures come on 30 Apr 2024" in page.inner_text("#final")
    first = " ".join(page.inner_text(".basis").split())
    assert f"Rate of review {review['rate']:.1%}" in first
    assert "Hit rate of review 25.0% of 40 verdicts" in first


def test_among_many_classes_the_largest_confusion_is_first_and_any_can_be_found(page, show):
    show(samples.many_classes())
    pairs = page.locator("[data-key=pairs] tbody tr")
    assert pairs.first.inner_text().split()[:3] == ["c39", "c38", "244"]
    assert page.locator("#confusion tbody tr").count() == 40
    assert page.locator("#confusion .wrong.shade-4").all_inner_texts() == ["244"]
    page.fill("[name='pairs.find']", "c17")
    page.keyboard.press("Enter")
    assert [row.split()[:2] for row in pairs.all_inner_texts()] == [["c17", "c16"], ["c18", "c17"]]
    page.locator("#confusion td").last.evaluate("cell => cell.scrollIntoView({block: 'end'})")
    for header in (page.locator(f"#confusion {part} th").last for part in ("thead", "tbody")):
        expect(header).to_be_in_viewport()


def test_a_skewed_target_is_spread_over_the_scatter(page, show):
    show(samples.skewed())
    across = page.locator("#scatter circle").evaluate_all(
        "dots => dots.map(d => parseFloat(d.getAttribute('cx'))).sort((a, b) => a - b)"
    )
    assert across[9 * len(across) // 10] - across[len(across) // 10] > 30


def test_scores_of_only_0_and_1_give_a_cost_in_steps(page, show):
    show(samples.zeros_and_ones())
    path = page.get_attribute("#cost-curve path", "d")
    points = [point.split(",") for point in path[1:].split("L")]
    assert len({y for _, y in points}) == 3
    assert all(a[0] == b[0] or a[1] == b[1] for a, b in pairwise(points))


def test_an_older_browser_gets_the_page(page, show):
    page.add_init_script("delete Map.groupBy; delete Array.prototype.toReversed")
    show(samples.late())
    expect(page.locator("#slider")).to_be_visible()


def test_in_a_notebook_its_controls_and_links_work(page):
    page.set_content(Report(samples.late())._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#window-7d").click()
    frame.get_by_text("Investigate").click()
    expect(frame.locator("#incident")).to_contain_text("Recall fell")


def test_numbers_have_the_digits_that_mean_something(page, show):
    report = copy.deepcopy(samples.regression())
    report["models"]["default"]["windows"]["all"] |= {"bias": 4.41e-15, "rmse": 32322.216}
    show(report)
    assert [value(page, "#headline", key) for key in ("bias", "rmse")] == ["≈ 0", "32,322"]


def test_years_of_a_file_are_charted_whole_or_it_is_said(page, show, tmp_path):
    events, saved = tmp_path / "events.csv", tmp_path / "saved.html"
    rows = (f"{year}-06-01,0.9,1\n" for year in range(1996, 2000) for _ in range(30))
    events.write_text("timestamp,score,label\n" + "".join(rows))
    app(["report", str(events), "--html", str(saved)], standalone_mode=False)
    page.goto(saved.as_uri())
    expect(page.locator("#trend-recall circle")).to_have_count(4)
    show(samples.report_on(Config(), [events]))
    expect(page.locator("#trend")).to_contain_text("From 1 Jun 1996 to 1 Jun 1998, only totals")

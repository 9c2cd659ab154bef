import pytest

from monitor.config.load import load_config, make_config
from monitor.errors import ConfigError
from monitor.time import DAY, parse_time


def from_text(tmp_path, text, *assignments, encoding="utf-8"):
    path = tmp_path / "monitor.yaml"
    path.write_bytes(text.encode(encoding))
    return load_config(path, assignments)


def test_set_overrides_variables_which_override_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("MONITOR_KAFKA__BOOTSTRAP_SERVERS", "a:1, b:2")
    monkeypatch.setenv("MONITOR_KAFKA__OPTIONS__SASL_PLAIN_PASSWORD", "[12: #3")
    monkeypatch.setenv("MONITOR_SEGMENTS", '["country", "channel"]')
    monkeypatch.setenv("MONITOR_THRESHOLD", "0.2")
    monkeypatch.setenv("MONITOR_PORT", "tcp://10.0.0.1:9108")
    text = "threshold: 0.1\nkafka: {bootstrap_servers: 'c:3', group_id: mine}"
    config = from_text(tmp_path, text, "threshold=0.30", "kafka.topics=[x, y]")
    assert config.threshold == 0.3
    assert config.segments == ("country", "channel")
    assert config.kafka.bootstrap_servers == ("a:1", "b:2")
    assert (config.kafka.topics, config.kafka.group_id) == (("x", "y"), "mine")
    assert config.kafka.options == {"sasl_plain_password": "[12: #3"}
    assert "#3" not in repr(config)


def test_words_that_yaml_could_misread_stay_text(tmp_path):
    text = """
        positive_label: yes
        negative_label: NO
        flagged_values: [007, 1.10, on, true]
        models: {1.10: {threshold: 1e-3}, NO: {}}
        alerts: {baseline_from: 2026-03-01}
    """
    config = from_text(tmp_path, text)
    assert (config.positive_label, config.negative_label) == ("yes", "NO")
    assert config.flagged_values == ("007", "1.10", "on", "true")
    assert list(config.models) == ["1.10", "NO"]
    assert config.for_model("1.10").threshold == 0.001
    assert config.moment(config.alerts.baseline_from["cost_rise"]) == parse_time(
        "2026-03-01T00:00Z"
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_like_any(tmp_path, encoding):
    config = from_text(tmp_path, "segments:\r\n  - région\r\nmaturity:\r\n", encoding=encoding)
    assert (config.segments, config.maturity) == (("région",), None)


def test_a_model_inherits_key_by_key():
    config = make_config(
        {
            "threshold": 0.4,
            "cost": {"false_negative": {"per_amount": 1}},
            "alerts": {"min_recall": 0.6},
            "models": {
                "b": {"cost": {"false_positive": 3}, "alerts": {"false_alarm_every": "30d"}}
            },
        }
    )
    own = config.for_model("b")
    assert (own.threshold, own.alerts.min_recall, own.alerts.false_alarm_every) == (
        0.4,
        0.6,
        30 * DAY,
    )
    assert (own.cost.false_negative.per_amount, own.cost.false_positive.fixed) == (1, 3)
    assert own.cost.assumed == ["true_positive"]


def test_set_reaches_a_model_whose_name_has_dots():
    config = load_config(None, ["models.gbm.v1.2.cost.false_positive=3"])
    assert config.for_model("gbm.v1.2").cost.false_positive.fixed == 3


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("treshold=0.3", "Did you mean threshold?"),
        ("kafka.topic=x", "Did you mean kafka.topics?"),
        ("min_recall=0.5", "Did you mean alerts.min_recall?"),
        ("models.b.treshold=0.5", "Did you mean models.b.threshold?"),
        ("threshold", "dotted.key=value"),
        ("threshold=700", "score_scale=raw"),
        ("threshold=700", "multiply.score=0.001"),
        ("threshold=nan", "finite"),
        ("threshold=true", "number"),
        ("windows=[5]", "with a unit"),
        ("windows=[500d]", "--set retention=500d"),
        ("cost.false_negative=-1", "greater than or equal to 0"),
        ("positive_label=fraud", "negative_label"),
        ("kafka.schema_registry=http://registry", "kafka.schema_registry.url"),
        ("listen=9108", "HOST:PORT"),
        ("labels.topics=chargebacks", "--set labels.unlabelled=legit|unknown"),
        ("labels.unlabelled=legit", "--set maturity="),
        ("labels.unlabelled=legit", "--set labels.flagged="),
    ],
)
def test_a_wrong_setting_names_its_fix(assignment, message):
    with pytest.raises(ConfigError) as error:
        load_config(None, [assignment])
    assert message in str(error.value)


@pytest.mark.parametrize(
    "text",
    ["kafka:\n  options: {sasl_plain_password: hunter2", "password: hunter2\npassword: hunter2"],
)
def test_broken_yaml_names_its_line_and_quotes_no_secret(tmp_path, text):
    with pytest.raises(ConfigError, match="line 2") as error:
        from_text(tmp_path, text)
    assert "hunter2" not in str(error.value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "start", ["*", "!", "!!", "!a!", "!!int ", "@", "`", "%", "[", "{", "|", ">", '"\\', "&a &"]
)
def test_a_secret_is_not_shown_whatever_it_starts_with(tmp_path, start):
    with pytest.raises(ConfigError, match="not valid YAML") as error:
        from_text(tmp_path, f"kafka:\n  options:\n    sasl_plain_password: {start}hunter2\n")
    assert "hunter" not in str(error.value)
    with pytest.raises(ConfigError, match="not valid YAML") as error:
        load_config(assignments=[f"kafka.options.sasl_plain_password={start}hunter2"])
    assert "hunter" not in str(error.value)


def test_a_key_that_an_item_of_a_list_lacks_is_named():
    with pytest.raises(ConfigError, match=r"alerts\.ignore\.0\.to is required"):
        make_config({"alerts": {"ignore": [{"from": "2026-11-27"}]}})


def test_a_secret_in_a_variable_is_never_read_as_yaml(monkeypatch):
    monkeypatch.setenv("MONITOR_KAFKA__OPTIONS__SASL_OAUTHBEARER_CLIENT_SECRET", "{x7]")
    assert load_config().kafka.options == {"sasl_oauthbearer_client_secret": "{x7]"}


def test_a_bad_time_for_all_alerts_is_one_error():
    with pytest.raises(ConfigError, match=r"\Aalerts.baseline_from: [^\n]*\Z"):
        make_config({"alerts": {"baseline_from": "soon"}, "models": {"rival": {"shadow": True}}})

"""Is the model healthy, what does it cost, and what is firing."""

from deploy.generate.panels import (
    COUNT,
    DATE,
    NUMBER,
    SHARE,
    Json,
    Query,
    dashboard,
    graph,
    stat,
    table,
)
from deploy.generate.queries import (
    INSTANCE,
    bounds,
    estimate,
    firing,
    gauge,
    latest,
    model,
    money,
    over_time,
    series,
    window,
    window_end,
)

_ESTIMATES = (
    ("Recall", "recall", SHARE, "The share of frauds that was flagged."),
    ("Precision", "precision", SHARE, "The share of flagged events that was fraud."),
    ("Cost per event", "cost_per_event", NUMBER, "What misses, false alarms and catches cost."),
)
_FINAL = " From the predictions whose labels are all in."
_PROJECTED = " For the window that ends now, adjusted for the labels that are still to come."
_NO_PROJECTION = "Labels are prompt, too few have come, or there is a doubt"


def overview() -> Json:
    prices = series("price", model="$model")
    final_end = f"scalar({window_end().expression})"
    return dashboard(
        "overview",
        [INSTANCE, model("binary"), window()],
        firing(),
        table(
            "Incidents",
            "One story for each model in trouble. A page means that the model is worse or has "
            "broken, and a ticket that something else has changed.",
            {"model": "Model", "severity": "Severity", "description": "What happened"},
            Query("Open", series("incident_info"), style="hidden"),
            order="Severity",
            height=5,
        ),
        table(
            "Firing now",
            "The episodes behind the incidents, whose extra costs overlap. With a segment, the "
            "figures are that segment's. A provisional alert rests on labels still coming in.",
            {"model": "Model", "alert": "Alert", "field": "Segment", "value": "Value"},
            Query("Since", series("alert_opened_timestamp_seconds") + " * 1000", DATE),
            Query("Change began", series("alert_change_start_timestamp_seconds") + " * 1000", DATE),
            Query("Baseline or limit", series("alert_baseline")),
            Query("Now", series("alert_current")),
            money("Extra cost", "alert_extra_cost", series),
            Query("Provisional", series("alert_provisional"), "bool_yes_no"),
            Query("Has a segment", series("alert_segment_info"), style="hidden"),
            order="Since",
            height=6,
        ),
        table(
            "Doubts: why figures are missing",
            "Where the data contradicts the settings, the figures concerned are withheld. The "
            "monitor's own page gives the evidence, and the setting that would settle it.",
            {"model": "Model", "reason": "Doubt"},
            Query("Stands", series("doubt") + " == 1", "bool_yes_no"),
            height=4,
        ),
        *(
            stat(f"{title}, final", about + _FINAL, *estimate(name, "final", unit), window_end())
            for title, name, unit, about in _ESTIMATES
        ),
        stat(
            "Money, final",
            "The window's cost, what the model saved against flagging nothing, and the share of "
            "fraud money that it caught.",
            money("Cost", "cost"),
            *bounds("Cost", "cost", COUNT),
            money("Saved", "savings"),
            Query("Fraud money caught", gauge("amount_recall"), SHARE),
            window_end(),
        ),
        stat(
            "Recall, estimated",
            "Declines get no label. This takes them to be fraud as often as their scores say, and "
            "is no measurement.",
            Query("Estimate", gauge("recall_estimate"), SHARE),
            window_end(),
            width=24,
            empty="Nothing is declined, or the labels do not bear the scores out",
        ),
        *(
            stat(
                f"{title}, projected",
                about + _PROJECTED,
                *estimate(name, "projected", unit),
                empty=_NO_PROJECTION,
            )
            for title, name, unit, about in _ESTIMATES
        ),
        stat(
            "Costs in force",
            "The fixed part and the part per amount of each cost. One that is assumed is a "
            "default that nobody has set.",
            Query("{{outcome}} {{part}} (assumed: {{assumed}})", f"{prices} > 0"),
        ),
        *(over_time(title, about, name, unit) for title, name, unit, about in _ESTIMATES),
        graph(
            "Flag rate",
            "The share of events that is flagged, in the window that ends now. It needs no "
            "labels, so it is the first figure to move.",
            Query("Flag rate", latest("flag_rate"), SHARE),
        ),
        table(
            "Decisions",
            "What production decided. Rates are of the window that ends now, as is what verdicts "
            "have told so far. The other fraud rates are final.",
            {"decision": "Decision"},
            Query("Rate", latest("decision_rate"), SHARE),
            Query("Fraud rate so far", gauge("decision_fraud_rate", "current"), SHARE),
            Query("Events, final", gauge("decision_events"), COUNT),
            Query("Labelled", gauge("decision_labelled"), COUNT),
            Query("Fraud rate", gauge("decision_fraud_rate"), SHARE),
            Query("Fraud, bps of amount", gauge("decision_fraud_bps")),
            Query("Final up to", f"0 * {gauge('decision_events')} + {final_end}", DATE),
            height=6,
        ),
        stat(
            "The model alone, final",
            "Had the model's threshold decided. All other figures are of production's decisions. "
            "Empty without decisions, and for a shadow.",
            Query("Flag rate", gauge("model_alone_flag_rate"), SHARE),
            Query("Recall", gauge("model_alone_recall"), SHARE),
            Query("Precision", gauge("model_alone_precision"), SHARE),
            Query("Cost", gauge("model_alone_cost"), COUNT),
            *bounds("Recall", "model_alone_recall", SHARE),
            *bounds("Precision", "model_alone_precision", SHARE),
            *bounds("Cost", "model_alone_cost", COUNT),
            window_end(),
            width=24,
        ),
        table(
            "Versions",
            "The three latest of the window that ends now, and of the final one.",
            {"version": "Version"},
            Query("Flagged now", latest("version_flag_rate"), SHARE),
            Query("Events, final", gauge("version_events"), COUNT),
            Query("Recall", gauge("version_recall"), SHARE),
            *bounds("Recall", "version_recall", SHARE),
            Query("Cost per event", gauge("version_cost_per_event")),
            *bounds("Cost per event", "version_cost_per_event", NUMBER),
            Query("Final up to", f"0 * {gauge('version_events')} + {final_end}", DATE),
        ),
        table(
            "Detectors",
            "Only a detector that is watching can fire. Silence from one that is learning, or "
            "has too little data, is no good news.",
            {"alert": "Alert", "state": "State"},
            Query("Detector", series("detector_state", model="$model") + " == 1", style="hidden"),
            Query("Firing", series("alert", model="$model"), "bool_yes_no"),
            width=12,
            height=9,
        ),
    )

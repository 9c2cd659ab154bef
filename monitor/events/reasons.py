"""Why an event can be rejected. The names are the values of a Prometheus label."""

from monitor.limits import MAX_ITEMS, MAX_MESSAGE_BYTES, MAX_MODELS, MAX_NAME_LENGTH, MAX_NESTING

TOMBSTONE = "tombstone"
"""The one reason that is no fault."""
ROUNDED_ID = "rounded_id"
"""The one reason that stops a file: the ids that look whole are then in question too."""
BIASING_SHARE = 0.1
"""With this share of the events lost, or counted twice, the figures may mislead."""
HANDFUL = 5
"""On a stream, this many rejects are no evidence, whatever their share."""

REASONS: dict[str, str] = {
    TOMBSTONE: "A Kafka record with no value, which marks a deletion. It is no fault.",
    "too_large": f"The message or line has more than {MAX_MESSAGE_BYTES // 2**20} MiB.",
    "too_deep": f"The message is nested more than {MAX_NESTING} levels deep.",
    "invalid_json": "The message is not exactly one JSON value.",
    "not_an_object": "The message is JSON, but not an object.",
    "no_schema_registry": "The message names a schema, and no schema registry is set.",
    "glue_framing": "The message is framed for AWS Glue's schema registry, which is not read.",
    "apicurio_framing": "The message has Apicurio's own 8-byte id or header, which is not read.",
    "unknown_schema": "The message names a schema that the registry does not have.",
    "refused_schema": "The registry is up, and refuses or fails the schema that the message names.",
    "bad_schema": "The message names a schema that cannot be read.",
    "invalid_avro": "The message is not exactly one value of its Avro schema.",
    "too_many_items": (
        f"The message has over {MAX_ITEMS:,} items or, in Avro, takes too long to read."
    ),
    "uneven_lists": "The lists that `[*]` goes through differ in length, so they cannot be paired.",
    "invalid_protobuf": "The message is not valid Protobuf.",
    "no_presence": "A proto3 field has no presence, so unset cannot be told from 0 or false.",
    "malformed_row": "The CSV row has the wrong number of cells, or a quote that is not closed.",
    "missing_field": "A field that is needed is not in the event.",
    "missing_value": "A field that needs a value is empty, null or NaN.",
    "name_too_long": f"A model, a class or an id has more than {MAX_NAME_LENGTH} characters.",
    "bad_model": "The model's name is not UTF-8 text or a number.",
    "bad_id": "The id is not UTF-8 text or an exact number.",
    ROUNDED_ID: "The id is a number that has lost digits, in a spreadsheet or as a float.",
    "bad_timestamp": "The timestamp cannot be read, or is too early to be real.",
    "future_timestamp": "The timestamp is more than an hour ahead of the wall clock.",
    "bad_score": "The score is not a finite number, and there is no decision.",
    "score_out_of_range": "The score is outside 0 to 1, and `score_scale` is `probability`.",
    "no_threshold": "The score is raw, and there is neither a threshold nor a decision.",
    "bad_label": "The label is none of the values that mean fraud or legitimate.",
    "bad_decision": "The decision is none of the values that mean flagged or not flagged.",
    "bad_blocked": "`blocked` is not true or false.",
    "bad_weight": "The weight is negative, or not a finite number.",
    "bad_prediction": "The prediction is not a finite number or, for multiclass, a class name.",
    "bad_actual": "The actual value is not a finite number or, for multiclass, a class name.",
    "too_many_models": f"The event is of a new model, and {MAX_MODELS} are already active.",
    "wrong_task": "The event is of another task than the earlier events of its model.",
}

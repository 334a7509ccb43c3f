"""The service's OpenAPI document, with the field names of its run."""

from typing import Any

from streamart.http import limits
from streamart.runtime import Settings
from streamart.version import __version__

type Schema = dict[str, Any]

_JSON = "application/json"
_ID_TYPES = ["string", "number"]
_LABEL_TYPES = [*_ID_TYPES, "boolean", "null"]


def build_openapi_spec(settings: Settings) -> Schema:
    """Return the OpenAPI 3.1 document of a run with `settings`."""
    key = _build_parameter("key", {"type": "string"}, "The model's key, if --key is set.")
    key_errors = {"400": "The key is missing, or --key is not set.", "404": "The key is unknown."}
    by_key = {"parameters": [key], "errors": key_errors}
    health = _build_get_path("health", "Health check", _JSON)
    health["get"]["security"] = [{}]
    description = "An online classifier that predicts rows and learns from their labels."
    error = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
    schemas = {"Line": _build_event_schema(settings), "Reply": _build_response_schema()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "streamart", "version": __version__, "description": description},
        "paths": {
            "/rows": {"post": _build_rows_operation()},
            "/model": _build_get_path("model", "Run counters and model details", _JSON, **by_key),
            "/model/file": _build_get_path(
                "modelFile", "The model, for streamart.load", "application/octet-stream", **by_key
            ),
            "/health": health,
            "/metrics": _build_get_path("metrics", "Prometheus metrics", "text/plain"),
            "/": _build_get_path("status", "Status page", "text/html"),
            "/openapi.json": _build_get_path("openapi", "This document", _JSON),
        },
        "security": [{}, {"token": []}],
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas | {"Error": error},
        },
    }


def _build_rows_operation() -> Schema:
    count = {"type": "integer", "minimum": 0, "maximum": limits.MAX_ATTRIBUTIONS}
    errors = {
        "400": "The body is not a JSON object or array, or the query is invalid.",
        "401": "The token is missing or invalid.",
        "403": "The Host header is not allowed, or the request is cross-site.",
        "408": "Reading the body timed out.",
        "413": "The body is too large.",
        "415": "The content type is not application/json.",
        "503": "The service is overloaded or stopping. Retry the request.",
    }
    responses = {
        "200": _build_body("One response for each event.", _build_object_or_array("Reply")),
        "422": _build_body("The single event was rejected.", _build_reference("Reply")),
        **_build_error_responses(errors),
    }
    request_content = {_JSON: {"schema": _build_object_or_array("Line")}}
    return {
        "operationId": "rows",
        "summary": "Predict rows and learn labels. The response is sent once they are stored.",
        "parameters": [
            _build_parameter("reasons", count, "The number of feature attributions to include."),
            _build_parameter("novelty", {"type": "boolean"}, "Include each row's novelty score."),
        ],
        "requestBody": {"required": True, "content": request_content},
        "responses": dict(sorted(responses.items())),
    }


def _build_event_schema(settings: Settings) -> Schema:
    fields = [
        (settings.target, _LABEL_TYPES, "The label."),
        (settings.id, [*_ID_TYPES, "null"], "Joins a label to its row, and deduplicates retries."),
        (settings.key, _ID_TYPES, "Selects the model."),
        (settings.weight, ["number", "null"], "The sample weight."),
    ]
    return {
        "type": "object",
        "description": "A row, a labeled row or a delayed label. Other fields are features.",
        "properties": {name: _build_field(types, text) for name, types, text in fields if name},
        "required": [settings.key] if settings.key else [],
        "additionalProperties": True,
    }


def _build_response_schema() -> Schema:
    numeric = {"additionalProperties": {"type": "number"}}
    properties = {
        "seq": _build_field("integer", "The event's sequence number."),
        "id": _build_field(_ID_TYPES, "The event's id."),
        "key": _build_field(_ID_TYPES, "The event's key."),
        "prediction": _build_field(_LABEL_TYPES, "Null until the model can predict."),
        "probabilities": _build_field("object", "Probability by label.") | numeric,
        "reasons": _build_field("object", "Attribution by feature, in log odds.") | numeric,
        "novelty": _build_field(["number", "null"], "Quantile among recent rows, from 0 to 1."),
        "ask": _build_field("boolean", "Whether active learning requests this row's label."),
        "learned": _build_field("boolean", "Whether the delayed label was accepted."),
        "corrected": _build_field("boolean", "Whether the label replaced an earlier one."),
        "error": _build_field("string", "The reason that the event was rejected."),
    }
    return {"type": "object", "required": ["seq"], "properties": properties}


def _build_get_path(
    name: str, summary: str, media_type: str, parameters: Any = (), errors: Any = None
) -> Schema:
    responses = {"200": {"description": summary, "content": {media_type: {}}}}
    responses |= _build_error_responses(errors or {})
    operation = {"operationId": name, "summary": summary, "responses": responses}
    return {"get": operation | {"parameters": list(parameters)}}


def _build_parameter(name: str, schema: Schema, description: str) -> Schema:
    return {"name": name, "in": "query", "schema": schema, "description": description}


def _build_field(types: str | list[str], description: str) -> Schema:
    return {"type": types, "description": description}


def _build_reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _build_object_or_array(name: str) -> Schema:
    item = _build_reference(name)
    array = {"type": "array", "items": item, "maxItems": limits.MAX_REQUEST_EVENTS}
    return {"oneOf": [item, array]}


def _build_body(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {_JSON: {"schema": schema}}}


def _build_error_responses(descriptions: dict[str, str]) -> Schema:
    schema = _build_reference("Error")
    return {status: _build_body(text, schema) for status, text in descriptions.items()}

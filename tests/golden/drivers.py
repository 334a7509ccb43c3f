"""Loops that apply a stream to a model or a wrapper and return its outputs by name."""

import collections

from tests.golden.harness import round_floats


def check_accuracy(predictions, rows):
    """Require a higher accuracy than the majority class has, so that the case is not degenerate."""
    pairs = [(p, row.y) for p, row in zip(predictions, rows, strict=True) if row.y is not None]
    correct_count = sum(prediction == label for prediction, label in pairs)
    majority_count = max(collections.Counter(label for _, label in pairs).values())
    assert correct_count > 1.1 * majority_count, (correct_count, majority_count, len(pairs))


def learn_rows(model, rows):
    """Predict and then learn each row."""
    predictions, probabilities = [], []
    for x, y, weight in rows:
        predictions.append(model.predict_one(x))
        probabilities.append(model.predict_proba_one(x))
        model.learn_one(x, y, w=weight)
    check_accuracy(predictions, rows)
    return {"predictions": predictions, "probabilities": probabilities}


def explain_rows(model, rows):
    """Return the attributions, feature importances and novelty, which depend on the row sample."""
    attributions = [model.explain_one(x, y) for x, *_ in rows[:4] for y in (None, model.classes[0])]
    importances = model.feature_importances
    assert any(attributions[0].values())
    assert any(importances.values())
    outputs = {"attributions": round_floats(attributions), "importances": round_floats(importances)}
    if hasattr(model, "novelty_one"):
        outputs["novelty"] = [model.novelty_one(row.x) for row in rows]
        assert len(set(outputs["novelty"])) > 1
    return outputs


def get_counts(wrapper):
    """Return the counters of a `LateLabels`."""
    return wrapper.n_waiting, wrapper.n_held, wrapper.n_expired, wrapper.n_assumed, wrapper.hold


def apply_events_by_id(wrapper, events):
    """Apply `events` to a `LateLabels`. A label whose row is no longer stored gives None."""
    predictions, label_results, defaulted, counts = [], [], [], []
    wrapper.on_assumed = lambda *prediction: defaulted.append(prediction)
    for is_label, row_id, (x, y, weight) in events:
        if not is_label:
            predictions.append(wrapper.answer_one(x, row_id, weight))
        elif wrapper.status(row_id):
            label_results.append(wrapper.label(row_id, y, 2.0 if row_id % 11 == 0 else None))
        else:
            label_results.append(None)
        counts.append(get_counts(wrapper))
    check_accuracy([p for p, _ in predictions], [e.row for e in events if not e.is_label])
    outputs = {"predictions": predictions, "labels": label_results}
    return outputs | {"defaulted": defaulted, "counts": counts}


def apply_events_by_value(wrapper, events):
    """Apply `events` to a `LateLabels` through river's methods, without ids."""
    predictions, probabilities, counts = [], [], []
    for is_label, _, (x, y, weight) in events:
        if is_label:
            wrapper.learn_one(x, y, w=weight)
        else:
            predictions.append(wrapper.predict_one(x))
            probabilities.append(wrapper.predict_proba_one(x))
        counts.append(get_counts(wrapper))
    check_accuracy(predictions, [event.row for event in events if not event.is_label])
    return {"predictions": predictions, "probabilities": probabilities, "counts": counts}


def query_rows(learner, rows):
    """Give an `AskForLabels` the labels that it queries."""
    queries = []
    for x, y, _ in rows:
        queries.append(learner.query_one(x))
        if queries[-1][1]:
            learner.learn_one(x, y)
    check_accuracy([prediction for prediction, _ in queries], rows)
    probabilities = [learner.predict_proba_one(row.x) for row in rows[-20:]]
    counts = learner.n_rows, learner.n_asked
    return {"queries": queries, "probabilities": probabilities, "counts": counts}


def query_events(learner, events):
    """Give an `AskForLabels` around a `LateLabels` the delayed labels that it queries."""
    queries, label_results = {}, []
    for is_label, row_id, (x, y, _) in events:
        if not is_label:
            queries[row_id] = learner.query_one(x, id=row_id)
        elif queries.get(row_id, (None, True))[1] and learner.model.status(row_id):
            label_results.append(learner.label(row_id, y))
    check_accuracy([p for p, _ in queries.values()], [e.row for e in events if not e.is_label])
    return {"queries": queries, "labels": label_results, "counts": get_counts(learner.model)}


def query_budget(budget, rows):
    """Query a `LabelBudget` with probabilities and novelty taken from numeric rows."""
    queries = [budget.ask({0: x["x0"], 1: 1 - x["x0"]}, x["x1"]) for x, *_ in rows]
    assert 0 < sum(queries) < len(queries) / 2
    return {"queries": queries, "counts": (budget.n_rows, budget.n_asked)}


def detect_drift(detector, rows):
    """Update a `FeatureWatch` with each row."""
    alarms = []
    for index, row in enumerate(rows):
        detector.update(row.x)
        if detector.drift_detected:
            alarms.append((index, list(detector.moved)))
    assert alarms
    return {"alarms": alarms, "counts": (detector.n_rows, detector.n_alarms)}

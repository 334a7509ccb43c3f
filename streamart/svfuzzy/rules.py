"""A trained SVM as fuzzy IF-THEN rules, in the input's units and feature names.

Each support vector is a rule. The product of its memberships is the Gaussian kernel, so the sum
of the rules' outputs is the decision value (the network of Novak's Fig. 2.1).
"""

import functools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

import numpy as np

from streamart.base.estimator import EstimatorComponents
from streamart.core.row import MAX_ABS_VALUE
from streamart.encoding.values import DEFAULT_MODE, ParseMode, parse_features
from streamart.svfuzzy.space import CATEGORICAL, IGNORED, NUMERIC


def _parse_feature(x: Mapping[Any, Any], feature: Hashable, mode: ParseMode) -> float | str | None:
    """Return the value of `feature`, which may be nested in an object, a list or a timestamp."""
    name = str(feature)
    keys = {feature} if feature in x else {key for key in x if name.startswith(str(key))}
    return parse_features({key: x[key] for key in keys}, {feature: mode}).get(feature)


def _parse_number(x: Mapping[Any, Any], feature: Hashable, mode: ParseMode) -> float | None:
    value = _parse_feature(x, feature, mode)
    return min(max(value, -MAX_ABS_VALUE), MAX_ABS_VALUE) if isinstance(value, float) else None


@dataclass(frozen=True, slots=True)
class NumericCondition:
    """A Gaussian fuzzy set with the membership exp(-(value - centre)² / 2 width²).

    A missing value is replaced by `mean`. Others are clipped to [`low`, `high`].
    """

    feature: Hashable
    centre: float
    width: float
    mean: float
    low: float
    high: float
    parse_mode: ParseMode = field(default=DEFAULT_MODE, repr=False)

    def membership(self, x: Mapping[Any, Any]) -> float:
        value = _parse_number(x, self.feature, self.parse_mode)
        value = self.mean if value is None else min(max(value, self.low), self.high)
        z = (value - self.centre) / self.width
        return math.exp(-z * z / 2)

    def __str__(self) -> str:
        digits = 3 + int(math.log10(max(abs(self.centre) / self.width, 0.1)) + 1)
        return f"{self.feature} is about {self.centre:.{min(digits, 17)}g} ± {self.width:.3g}"


@dataclass(frozen=True, slots=True)
class CategoryCondition:
    """The condition that `feature` equals `category`, where None means missing.

    The membership is 1 if so, `partial` if exactly one of the two is missing, and else `partial`².
    """

    feature: Hashable
    category: str | None
    partial: float
    parse_mode: ParseMode = field(default=DEFAULT_MODE, repr=False)

    def membership(self, x: Mapping[Any, Any]) -> float:
        value = _parse_feature(x, self.feature, self.parse_mode)
        category = value if isinstance(value, str) else None
        if category == self.category:
            return 1.0
        return self.partial if None in (category, self.category) else self.partial**2

    def __str__(self) -> str:
        if self.category is None:
            return f"{self.feature} has no category"
        return f"{self.feature} is {self.category!r}"


@dataclass(frozen=True, slots=True)
class PresenceCondition:
    """A sparse feature's presence. The membership is 1 if it equals `present`, else `partial`."""

    feature: Hashable
    present: bool
    partial: float
    parse_mode: ParseMode = field(default=DEFAULT_MODE, repr=False)

    def membership(self, x: Mapping[Any, Any]) -> float:
        is_present = _parse_number(x, self.feature, self.parse_mode) is not None
        return 1.0 if is_present == self.present else self.partial

    def __str__(self) -> str:
        return f"{self.feature} is {'present' if self.present else 'absent'}"


type Condition = NumericCondition | CategoryCondition | PresenceCondition


def _format_outputs(outputs: Mapping[Any, float]) -> str:
    ranked = sorted(outputs.items(), key=lambda item: -item[1])
    return ", ".join(f"{label} {output:+.4g}" for label, output in ranked)


@dataclass(frozen=True, slots=True)
class Rule:
    """A fuzzy rule: IF `conditions` THEN add `outputs`, by label, to the decision values."""

    conditions: tuple[Condition, ...]
    outputs: dict[Any, float]

    def strength(self, x: Mapping[Any, Any]) -> float:
        """Return the firing strength from 0 to 1, the product of the memberships."""
        return math.prod(condition.membership(x) for condition in self.conditions)

    def __str__(self) -> str:
        shown = (c for c in self.conditions if not isinstance(c, PresenceCondition) or c.present)
        clauses = list(map(str, shown))
        if len(clauses) < len(self.conditions):
            clauses.append("no other sparse feature is present")
        return f"IF {' AND '.join(clauses)} THEN {_format_outputs(self.outputs)}"


@dataclass(frozen=True, slots=True, repr=False)
class RuleBase(Sequence[Rule]):
    """The rules by descending output magnitude, and the bias of each label as `default`."""

    rules: tuple[Rule, ...]
    default: dict[Any, float]

    def decision_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """Return `default` plus the sum of strength × output over the rules, by label."""
        decisions = dict(self.default)
        for rule in self.rules:
            strength = rule.strength(x)
            for label, output in rule.outputs.items():
                decisions[label] += strength * output
        return decisions

    def explain(self, x: Mapping[Any, Any], n_rules: int) -> str:
        """Format the `n_rules` largest contributions for `x`, the remainder and the sum."""
        if not self.default:
            return "No rules yet"
        fired = [(rule.strength(x), rule) for rule in self.rules]
        fired.sort(key=lambda pair: -pair[0] * max(map(abs, pair[1].outputs.values())))
        lines = [f"{strength:.3f} × {rule}" for strength, rule in fired[:n_rules]]
        if remainder := tuple(rule for _, rule in fired[n_rules:]):
            outputs = RuleBase(remainder, dict.fromkeys(self.default, 0.0)).decision_one(x)
            lines.append(f"{len(remainder)} other rules: {_format_outputs(outputs)}")
        lines.append(f"ALWAYS {_format_outputs(self.default)}")
        lines.append(f"Sum: {_format_outputs(self.decision_one(x))}")
        return "\n".join(lines)

    def __len__(self) -> int:
        return len(self.rules)

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Rule]: ...
    def __getitem__(self, index: int | slice) -> Rule | Sequence[Rule]:
        return self.rules[index]

    def __repr__(self) -> str:
        if not self.default:
            return "No rules yet"
        return "\n".join([*map(str, self.rules), f"ALWAYS {_format_outputs(self.default)}"])


def extract_rules(components: EstimatorComponents) -> RuleBase:
    """Return a copy of a model's rules, which further learning does not change."""
    model, vocabulary = components.compiled_model, components.vocabulary
    space, window, classes = model.space, model.window, model.active_classes[: model.n_active]
    labels = [components.task.labels[c] for c in classes]
    betas = model.betas[classes, : window.n_rows]
    magnitudes = np.abs(betas).max(axis=0, initial=0)
    slots = np.argsort(-magnitudes, kind="stable")[: np.count_nonzero(magnitudes)]
    gamma, categories = model.compute_gamma(model.width_level), vocabulary.get_category_names()
    partial = math.exp(-gamma)

    @functools.cache
    def build_condition(c: int, value: float | None) -> Condition:
        name = vocabulary.columns[c][0]
        mode = vocabulary.get_parse_mode(name, components.encoder.nominal_features)
        if space.column_types[c] == NUMERIC:
            mean, unit = float(space.centers[c]), 1 / float(space.scale_factors[c])
            low, high = mean - space.max_coordinate * unit, mean + space.max_coordinate * unit
            center = mean if value is None else min(max(value, low), high)
            width = unit / math.sqrt(2 * gamma)
            return NumericCondition(name, center, width, mean, low, high, mode)
        if space.column_types[c] == CATEGORICAL:
            category = None if value is None else categories[value]
            return CategoryCondition(name, category, partial, mode)
        return PresenceCondition(name, value is not None, partial, mode)

    columns = np.flatnonzero(space.column_types != IGNORED).tolist()
    rows = np.reshape([window.get_column(c)[slots] for c in columns], (len(columns), len(slots))).T
    rules = []
    for row, coefficients in zip(rows.tolist(), betas[:, slots].T.tolist(), strict=True):
        values = [v if v == v else None for v in row]
        conditions = map(build_condition, columns, values, strict=True)
        outputs = {y: beta for y, beta in zip(labels, coefficients, strict=True) if beta}
        rules.append(Rule(tuple(conditions), outputs))
    return RuleBase(tuple(rules), dict(zip(labels, model.biases[classes].tolist(), strict=True)))

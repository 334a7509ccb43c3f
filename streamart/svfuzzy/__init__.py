"""Novak's support-vector fuzzy machine, retrained on a sliding window."""

from streamart.svfuzzy.classifier import SVFuzzyClassifier
from streamart.svfuzzy.rules import Rule, RuleBase

__all__ = ["Rule", "RuleBase", "SVFuzzyClassifier"]

"""Feature drift detection and active learning, neither of which needs labels."""

from streamart.insight.budget import LabelBudget
from streamart.insight.feature_drift import FeatureAlarm, FeatureWatch

__all__ = ["FeatureAlarm", "FeatureWatch", "LabelBudget"]

"""The collection of experts."""

from streamart.jit import Array, State, child, kernel, unroll
from streamart.streamartmap.expert_outputs import ExpertOutputs
from streamart.streamartmap.experts.label_prior import LabelPriorExpert
from streamart.streamartmap.experts.linear import LinearExpert
from streamart.streamartmap.experts.mlp import MLPExpert
from streamart.streamartmap.experts.naive_bayes import NaiveBayesExpert
from streamart.streamartmap.experts.random_grids import RandomGridExpert
from streamart.streamartmap.experts.trees import BoostedTreesExpert
from streamart.streamartmap.space.axes import Axes
from streamart.streamartmap.space.normalized_features import NormalizedFeatures


class ExpertSet(State):
    """Each child is an `Expert`, and each method forwards its call to the children."""

    naive_bayes: NaiveBayesExpert = child(NaiveBayesExpert)
    linear: LinearExpert = child(LinearExpert)
    random_grids: RandomGridExpert = child(RandomGridExpert)
    mlp: MLPExpert = child(MLPExpert)
    label_prior: LabelPriorExpert = child(LabelPriorExpert)
    trees: BoostedTreesExpert = child(BoostedTreesExpert)

    @kernel
    def predict(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        for expert in unroll(self.child_structs):
            if expert.is_active(outputs):
                expert.predict(features, axes, outputs)

    @kernel
    def learn(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        for expert in unroll(self.child_structs):
            if expert.is_active(outputs):
                expert.learn(features, axes, outputs)

    @kernel
    def replay(self, features: NormalizedFeatures, axes: Axes, outputs: ExpertOutputs) -> None:
        for expert in unroll(self.child_structs):
            if expert.is_active(outputs):
                expert.replay(features, axes, outputs)

    @kernel
    def adjust_output_weights(self, weights: Array) -> None:
        for expert in unroll(self.child_structs):
            expert.adjust_output_weights(weights)

    @kernel
    def handle_drift(self) -> None:
        for expert in unroll(self.child_structs):
            expert.handle_drift()

    @kernel
    def clear_axis(self, a: int) -> None:
        for expert in unroll(self.child_structs):
            expert.clear_axis(a)

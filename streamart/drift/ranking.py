"""The ranking of models over streams, and its export formats."""

from streamart.drift.evaluation.ranks import RankStatistics
from streamart.drift.reporting import formats
from streamart.drift.reporting.summaries import summarize_ranking
from streamart.drift.reporting.tables import TextTable, build_pairwise_table, build_rank_table


class Ranking(RankStatistics):
    """A table of one metric by stream and model, with mean ranks and significance tests.

    `Results.ranking` creates it. Baselines are not ranked. A model with no value on a stream, as
    after a failure, ranks last there, and its pairwise tests exclude that stream.

    Attributes
    ----------
    measure, models, streams
        The names of the metric, the models and the streams.
    values, spreads
        The mean and the standard deviation over seeds, by `(stream, model)`.
    mean_ranks
        The mean rank by model. The best model on a stream has rank 1, and ties are averaged.
    friedman
        The `statistic` and `p_value` of Friedman's test. It needs three models and two streams.
    pairs
        For each pair of models: `better`, `worse`, `wins`, `ties`, `losses`, the `p_value` of
        Wilcoxon's signed-rank test, and `p_holm`, which is Holm-corrected for multiple comparisons.
    critical_difference
        The difference in mean rank above which Nemenyi's test is significant at the 5% level.
    """

    def tables(self) -> list[TextTable]:
        """Return the rank table, followed by the table of pairwise tests if there are any."""
        rank_table = build_rank_table(self)
        return [rank_table, build_pairwise_table(self)] if self.pairs else [rank_table]

    def to_markdown(self) -> str:
        """Return the rank table as Markdown, with each row's best value in bold."""
        return formats.to_markdown(build_rank_table(self))

    def to_latex(self) -> str:
        """Return the rank table as a LaTeX `tabular`, with each row's best value in bold."""
        return formats.to_latex(build_rank_table(self))

    def to_csv(self) -> str:
        """Return the rank table as CSV, with unrounded means."""
        rows = ([s, *(self.values.get((s, m)) for m in self.models)] for s in self.streams)
        ranks = ["Mean rank", *self.mean_ranks.values()]
        return formats.to_csv([["Stream", *self.models], *rows, ranks])

    def __repr__(self) -> str:
        return formats.to_text(self.tables(), [summarize_ranking(self)])

    def _repr_html_(self) -> str:
        return formats.to_html(self.tables(), [summarize_ranking(self)])

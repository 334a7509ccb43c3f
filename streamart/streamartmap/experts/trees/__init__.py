"""Boosted trees, refitted one at a time: axes → binned inputs → window → booster → forest.

The loop indexes are `t` for a tree, `f` for an input, `b` for a bin and `k` for an output.
"""

from streamart.streamartmap.experts.trees.expert import BoostedTreesExpert

__all__ = ["BoostedTreesExpert"]

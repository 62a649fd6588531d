"""Binary relevance on rows that stay in several places, for a learner whose fit is a sum."""

from typing import Any, NamedTuple

import numpy as np

from javelina._data.rows import Array
from javelina.bayes._sums import add_sums, among_labels
from javelina.multilabel._columns import Columns
from javelina.multilabel._layout import layout_of
from javelina.multilabel._learners.statistics import StatisticsAdapter
from javelina.runtime.parallel.shards import Shard, Shards
from javelina.runtime.parallel.team import Team


class Summary(NamedTuple):
    """Some shards' part of the fit."""

    sums: Any
    columns: Columns
    layout: str
    n_unknown: int


def summarise_shards(shards: Shards, adapter: StatisticsAdapter) -> Summary:
    """Each shard's `y` is its label sets and its `Columns`."""

    def with_tags(part: Summary, names: Array) -> Summary:
        places = np.searchsorted(names, np.asarray(part.columns.names))
        columns = part.columns._replace(n_labels=len(names), names=names)
        return part._replace(sums=among_labels(part.sums, places, len(names)), columns=columns)

    def summarise(shard: Shard, team: Team) -> Summary:
        labels, columns = shard.y
        sums = adapter.joint.sums(shard.X, labels, shard.sample_weight, team)
        return Summary(sums, columns, layout_of(shard.X), len(labels.unknown_labels))

    def merge(left: Summary, right: Summary) -> Summary:
        if left.columns.are_tags and right.columns.are_tags:
            names = np.union1d(np.asarray(left.columns.names), np.asarray(right.columns.names))
            left, right = with_tags(left, names), with_tags(right, names)
        columns = left.columns.matching(right.columns)
        sums = add_sums(left.sums, right.sums)
        return Summary(sums, columns, left.layout, left.n_unknown + right.n_unknown)

    return shards.reduce(summarise, merge)

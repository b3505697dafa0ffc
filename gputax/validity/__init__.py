"""Judging a clustering."""

from gputax.validity.choice import choose_k
from gputax.validity.fuzzy import partition_coefficient, xie_beni_score
from gputax.validity.pairs import dunn_score, silhouette_samples, silhouette_score
from gputax.validity.resampling import agreement, stability
from gputax.validity.spread import anova, calinski_harabasz_score, davies_bouldin_score, profile, scatter

__all__ = [
    "agreement",
    "anova",
    "calinski_harabasz_score",
    "choose_k",
    "davies_bouldin_score",
    "dunn_score",
    "partition_coefficient",
    "profile",
    "scatter",
    "silhouette_samples",
    "silhouette_score",
    "stability",
    "xie_beni_score",
]

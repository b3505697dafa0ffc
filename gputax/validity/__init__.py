"""Judging a clustering: indices of its quality, the number of clusters, stability and description.

=========================  =========================================================  ======
Function                   What it measures                                           Better
=========================  =========================================================  ======
`silhouette_score`         how much nearer rows are to their cluster than the next    higher
`silhouette_samples`       the same for each row                                      higher
`dunn_score`               the least gap between clusters over the greatest diameter  higher
`dbcv_score`               how much denser clusters of any shape are than gaps        higher
`calinski_harabasz_score`  the variance between clusters over that within them        higher
`davies_bouldin_score`     clusters' radii over the distances between their means     lower
`partition_coefficient`    how crisp fuzzy memberships are                            higher
`xie_beni_score`           the fuzzy cost over the least squared gap between centres  lower
`stability`                how well each cluster comes back on resampled rows         higher
`agreement`                how alike the clusters of several estimators are           higher
=========================  =========================================================  ======

`choose_k` picks the number of clusters. `profile`, `anova` and `scatter` describe the clusters.

Labels may be numbers or text, and every value is a cluster, -1 too. Pass ``noise=-1`` to leave out the rows
with that label; only `dbcv_score` does so by default.

Every function takes a `backend`: "numpy" computes on the CPU and "cupy" on the GPU. "auto" takes the GPU if
the data is there already, or if the job is large enough to gain from it.

Examples
--------
>>> from gputax import validity
>>> X = [[0], [2], [10], [12]]
>>> validity.dunn_score(X, ["a", "a", "b", "b"])
4.0
>>> validity.dunn_score(X, ["a", "b", "a", "b"])
0.2
"""

from gputax.validity.centroids import calinski_harabasz_score, davies_bouldin_score
from gputax.validity.choice import Choice, choose_k
from gputax.validity.dbcv import dbcv_score
from gputax.validity.fuzzy import partition_coefficient, xie_beni_score
from gputax.validity.pairs import dunn_score, silhouette_samples, silhouette_score
from gputax.validity.resampling import Stability, agreement, stability
from gputax.validity.scatter_matrices import Scatter, scatter
from gputax.validity.spread import Anova, Profile, anova, profile

__all__ = [
    "Anova",
    "Choice",
    "Profile",
    "Scatter",
    "Stability",
    "agreement",
    "anova",
    "calinski_harabasz_score",
    "choose_k",
    "davies_bouldin_score",
    "dbcv_score",
    "dunn_score",
    "partition_coefficient",
    "profile",
    "scatter",
    "silhouette_samples",
    "silhouette_score",
    "stability",
    "xie_beni_score",
]


def __dir__() -> list[str]:
    return __all__

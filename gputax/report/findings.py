"""What the report opens with, in plain words."""

from collections.abc import Iterator

import numpy as np

from gputax.data import NOISE, z_scores
from gputax.report.document import count_noun, join_words
from gputax.report.study import Study

# Mean Jaccard indices, by the guidelines of `clusterboot` in R's fpc.
TRUSTED_JACCARD = 0.6  # under it, a group is in doubt
STABLE_JACCARD = 0.75

_GAP_DBCV = 0.2  # gaps are then a quarter wider than the sparsest links within groups
_MAX_LISTED_SIZES = 8  # groups; of more, only the range of sizes is given
_MAX_TRAITS = 4  # columns for each group
_TRAIT_Z_SCORE = 0.5  # by more than this a group's mean must differ from the whole's


def main_findings(study: Study) -> Iterator[str]:
    """The verdict first, and then what supports or weakens it."""
    yield _density_verdict(study) if study.is_by_density else _verdict(study)
    if study.k and study.n_noise:
        yield _noise(study)
    if study.k > 1:
        yield _separation(study)
        yield _stability(study)
        yield from _lone_rows(study)
        yield _telling_columns(study)
    if len(study.correlation_columns) > 1:
        yield _closest_columns(study)
    yield from _filled_cells(study)


def group_traits(study: Study) -> list[str]:
    """For each group, a phrase such as "high in a and b; low in c"."""
    grouped = study.raw[study.labels != NOISE]
    scores = z_scores(study.raw_profile.means, grouped.mean(axis=0), grouped.std(axis=0))
    scores[:, study.is_constant] = 0
    return [_traits(group_scores, study.table.columns) for group_scores in scores]


def _traits(scores: np.ndarray, names: list[str]) -> str:
    strongest = np.argsort(-abs(scores), kind="stable")[:_MAX_TRAITS]
    high = [names[column] for column in strongest if scores[column] > _TRAIT_Z_SCORE]
    low = [names[column] for column in strongest if scores[column] < -_TRAIT_Z_SCORE]
    phrases = []
    if high:
        phrases.append(f"high in {join_words(high)}")
    if low:
        phrases.append(f"low in {join_words(low)}")
    return "; ".join(phrases) or "near the mean in every column"


def _verdict(study: Study) -> str:
    groups = _groups_with_sizes(study)
    rows = f"{study.n:,} rows"
    best_k = study.suggested_k
    if not study.has_structure:
        verdict = (
            f"The data shows no cluster structure: no way of parting its {rows} that was tried has a "
            "valley of low density between the parts."
        )
        if study.k > 1:
            verdict += f" Its {groups} only cut up one cloud; they are not natural kinds."
        return verdict
    if best_k == 1:
        if study.kmeans_best_k > 1:
            other = f"k-means finds {study.kmeans_best_k}"
        else:
            other = f"--method auto finds {study.automatic_choice.n_clusters_}"
        verdict = f"This method finds no clear groups in the {rows}, but {other}."
        if study.k > 1:
            verdict += f" Treat its {groups} with caution."
        return verdict
    if study.k == best_k and study.misses_groups:
        return (
            f"The {rows} hold at least {max(best_k, study.kmeans_best_k)} groups, but this method's {groups} "
            "do not follow the valleys between them. Try --method auto."
        )
    if study.k == best_k:
        return f"The {rows} fall into {groups}."
    outcome = f"were parted into {groups}" if study.k > 1 else "were kept in one group"
    cause = "by the method's own rule" if study.asked == "auto" else "as asked"
    return f"The {rows} {outcome}, {cause}. The data itself suggests {best_k} groups."


def _density_verdict(study: Study) -> str:
    """It speaks for the method alone, whose settings decide what is dense."""
    opening = f"With these settings, “{study.recipe.method}” finds"
    rows = f"{study.n:,} rows"
    if study.k == 0:
        return f"{opening} no group: all {rows} are noise."
    if study.k == 1:
        return f"{opening} one group of {study.n - study.n_noise:,} among the {rows}."
    return f"{opening} {_groups_with_sizes(study)}. It does not test whether they are more than chance."


def _noise(study: Study) -> str:
    subject = "1 row is" if study.n_noise == 1 else f"{study.n_noise:,} rows are"
    return f"{subject} noise, in no group. Noise is listed as -1, and left out of all figures on the groups."


def _groups_with_sizes(study: Study) -> str:
    sizes = study.profile.sizes
    if study.k <= _MAX_LISTED_SIZES:
        return f"{study.k} groups of {join_words(f'{size:,}' for size in sizes)} rows"
    return f"{study.k} groups of {sizes.min():,} to {sizes.max():,} rows"


def _separation(study: Study) -> str:
    """The bands are the usual rule of thumb for a mean silhouette."""
    score = float(np.nanmean(study.silhouettes))
    if score <= 0.5 and study.dbcv is not None and study.dbcv > _GAP_DBCV:
        return (
            f"Gaps part the groups (DBCV {study.dbcv:.2f}, where 1 is best), though they are not round and "
            f"far apart (mean silhouette {score:.2f})."
        )
    if score > 0.7:
        separation = "are far apart"
    elif score > 0.5:
        separation = "are clearly apart"
    elif score > 0.25:
        separation = "touch or overlap"
    else:
        separation = "overlap heavily"
    return f"The groups {separation} (mean silhouette {score:.2f}, where 1 is best)."


def _stability(study: Study) -> str:
    doubtful = np.flatnonzero(study.stability.jaccard < TRUSTED_JACCARD)
    if len(doubtful) == 0:
        return "Every group comes back when the rows are resampled."
    if len(doubtful) == study.k:
        return "No group comes back reliably when the rows are resampled, so do not rely on them."
    numbers = join_words(doubtful, limit=12)
    subject = f"Group {numbers} does" if len(doubtful) == 1 else f"Groups {numbers} do"
    return f"{subject} not come back reliably when the rows are resampled; the others do."


def _lone_rows(study: Study) -> Iterator[str]:
    rows = study.typical_rows[study.profile.sizes == 1]
    if len(rows):
        verb = "stands" if len(rows) == 1 else "each stand"
        yield f"{join_words(study.ids(rows))} {verb} alone, in a group of one."


def _telling_columns(study: Study) -> str:
    if study.explained_shares.max() < 0.01:  # as for rings about one centre
        return "The groups have about the same mean in every column."
    columns = join_words(
        f"{study.table.columns[column]} ({study.explained_shares[column]:.0%})"
        for column in study.columns_by_explained_share[:3]
    )
    return (
        f"The groups differ most in {columns}. The figure is the share of a column's variance that they "
        "explain."
    )


def _closest_columns(study: Study) -> str:
    r = study.correlation.r
    names = study.correlation.columns
    if not study.pleiades.kept_.any():
        return "No two columns are closely correlated."
    strengths = np.triu(np.nan_to_num(abs(r)), 1)
    i, j = np.unravel_index(strengths.argmax(), r.shape)
    return f"The most closely related columns are {names[i]} and {names[j]} (r = {r[i, j]:.2f})."


def _filled_cells(study: Study) -> Iterator[str]:
    if study.preparation.medians is None:  # the method takes empty cells as they are
        return
    if n_empty := int(np.isnan(study.table.values).sum()):
        verb = "was" if n_empty == 1 else "were"
        yield f"{count_noun(n_empty, 'empty cell')} {verb} filled with the column's median."

"""The chapters on the clustering."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import numpy as np

from gputax import hierarchy, plot
from gputax.report.document import Block, Picture, Sheet, listed
from gputax.report.findings import TRUSTED
from gputax.report.study import Study

Chapter = Callable[[Study], Iterator[Block]]
_CRITERIA = {
    "gap": "gap",
    "gap_error": "its error",
    "bic": "BIC",
    "silhouette": "silhouette",
    "within": "variance left within",
}


def _needs_groups(chapter: Chapter) -> Chapter:
    @wraps(chapter)
    def guarded(study: Study) -> Iterator[Block]:
        yield from (
            chapter(study) if study.k > 1 else ["All rows form one group, so there is nothing to compare."]
        )

    return guarded


def choice(study: Study) -> Iterator[Block]:
    found, rows = study.choice, study.choice_rows
    used = f" This report has {study.k}." * (study.k != found.best_k)
    yield (
        f"The rows were grouped by “{study.recipe.method}” for each number k. The best is "
        f"{found.reason}{used}{study.sampled(rows)}"
    )
    yield Picture(
        lambda: plot.choice_of_k(found),
        f"The criterion for each k. Of about equally good ones, the least is taken.{study.sampled(rows)}",
    )
    columns = {name: found.table[key] for key, name in _CRITERIA.items() if key in found.table}
    yield Sheet.of("Choice of k", {"k": found.table["k"], **columns}, study.sampled(rows))


def trees(study: Study) -> Iterator[Block]:
    method, rows, Z = study.tree
    ids, labels = study.ids(rows), study.labels[rows]
    text = f"The dendrogram shows in which order the rows merge by the method “{method}”."
    if len(rows) == len(study.pair_rows):
        fit = hierarchy.cophenetic_correlation(Z, study.subset(rows), study.metric, backend=study.backend)
        text += f" Its heights follow the distances with r = {fit:.2f}." * bool(np.isfinite(fit))
    yield text + study.sampled(rows)
    key = " Colours and numbers in brackets are the groups of this report." * (study.k > 1)
    yield Picture(lambda: plot.dendrogram(Z, ids, labels), f"The dendrogram.{key}{study.sampled(rows)}")
    nodes = np.array([*ids, *(f"merge {step}" for step in range(1, len(Z) + 1))], object)[
        Z[:, :2].astype(int)
    ]
    merges = {
        "merge": np.arange(1, len(Z) + 1),
        "first": nodes[:, 0],
        "second": nodes[:, 1],
        "height": Z[:, 2],
    }
    yield Sheet.of("Merges", merges | {"rows": Z[:, 3].astype(int)}, study.sampled(rows), 0)

    some, dendrite = study.dendrite
    names, colours = np.array(study.ids(some), object), study.labels[some]
    first, second = names[dendrite.edges_.T]
    crossing = int(np.count_nonzero(np.diff(colours[dendrite.edges_])))
    yield (
        "The Wroclaw dendrite joins all rows by the shortest possible links. Its longest link, from "
        f"{first[0]} to {second[0]}, is {dendrite.lengths_[0]:.3g}; the median is "
        f"{np.median(dendrite.lengths_):.3g}."
        + (
            f" {crossing:,} of its links cross between groups; {study.k - 1} would mean that the groups "
            "are wholly apart."
        )
        * (study.k > 1)
        + study.sampled(some)
    )
    key = " Dashed links cross between groups." * (study.k > 1)
    yield Picture(lambda: plot.dendrite(dendrite, names, colours), f"The dendrite.{key}{study.sampled(some)}")
    yield Sheet.of(
        "Dendrite",
        {"from": first, "to": second, "length": dendrite.lengths_},
        f"Longest first.{study.sampled(some)}",
        5,
    )


def _members(study: Study) -> Iterator[Block]:
    profile = study.profile
    summary = {"group": profile.clusters, "rows": profile.sizes, "mean distance to centre": profile.within}
    most = 100 if study.n <= 500 else 12
    nearest = [
        ", ".join(study.ids(rows[:most])) + f" and {len(rows) - most:,} more" * (len(rows) > most)
        for rows in profile.members
    ]
    yield Sheet.of("Groups", summary | {"members, most typical first": nearest}, shown=60)
    columns = {
        study.table.id_header + " " * (study.table.id_header == "group"): study.table.ids,
        "group": study.labels,
    }
    yield Sheet.of(
        "Members",
        columns | {"distance to centre": profile.distances},
        "Every row, in the order of the file.",
        0,
    )


def groups(study: Study) -> Iterator[Block]:
    yield from _members(study)
    if study.k == 1:
        return
    names, raw, labels, numbers = study.table.columns, study.raw_profile, study.labels, study.profile.clusters
    yield Picture(
        lambda: plot.means(study.raw, labels, names),
        "The plot of means: how each group differs from the whole.",
    )
    yield Picture(
        lambda: plot.rays(study.raw, labels, names),
        "The ray diagram. The dotted ring is the mean of all rows.",
    )
    headers = [f"group {group}" for group in numbers]
    yield Sheet.of_matrix("Means", "column", names, headers, raw.means.T, "In the columns' own units.")
    for title, matrix in {
        "Standard deviations": raw.deviations,
        "Minima": raw.minima,
        "Maxima": raw.maxima,
    }.items():
        yield Sheet.of_matrix(
            title, "column", names, headers, matrix.T, shown=40 * (title[0] == "S" and study.k <= 8)
        )
    apart = np.where(np.eye(study.k, dtype=bool), np.inf, study.profile.between)
    i, j = np.unravel_index(apart.argmin(), apart.shape)
    yield (
        f"The centres of groups {i} and {j} lie nearest ({apart[i, j]:.3g}). Group "
        f"{apart.min(axis=1).argmax()} lies farthest from any other."
    )
    yield Picture(
        lambda: plot.euler_circles(study.points, labels),
        "Euler circles. Areas follow the groups' sizes, in brackets, and positions their distances.",
    )
    yield Sheet.of_matrix(
        "Group distances",
        "group",
        numbers,
        numbers,
        study.profile.between,
        "Euclidean, between the centres.",
        10 * (study.k <= 10),
    )
    rows = study.pair_rows
    caption = (
        "Silhouettes. A row near 1 sits well in its group; one below 0 is nearer to "
        f"another.{study.sampled(rows)}"
    )
    yield Picture(lambda: plot.silhouette(study.silhouettes, labels[rows]), caption)
    yield Sheet.of(
        "Silhouettes",
        {"id": study.ids(rows), "group": labels[rows], "silhouette": study.silhouettes},
        study.sampled(rows),
        0,
    )


@_needs_groups
def anova(study: Study) -> Iterator[Block]:
    found, order = study.raw_profile.anova, np.argsort(-study.explained, kind="stable")
    if found is None:
        return
    yield (
        "A large F means that the groups differ much in a column, beside its spread within them. The "
        "groups were chosen to differ, so p only describes; it is no test. The degrees of freedom are "
        f"{study.k - 1} and {study.n - study.k:,}."
    )
    columns = {
        "column": np.array(study.table.columns, object),
        "share explained": study.explained,
        "F": found.f,
        "p": found.p,
    }
    columns |= {"squares between": found.between_ss, "squares within": found.within_ss}
    yield Sheet.of("ANOVA", {name: values[order] for name, values in columns.items()})


@_needs_groups
def stability(study: Study) -> Iterator[Block]:
    rows, jaccard, ari = study.stability
    yield (
        "The rows were drawn again 20 times, with replacement, and grouped afresh. A group's Jaccard index "
        f"is its mean overlap with its best match; under {TRUSTED} it is in doubt. The groupings agree with "
        f"this one at an adjusted Rand index of {ari:.2f}, where 1 is the same and 0 is "
        f"chance.{study.sampled(rows)}"
    )
    verdicts = np.select(
        [jaccard >= 0.75, jaccard >= TRUSTED, jaccard >= 0], ["stable", "fair", "in doubt"], "never drawn"
    )
    columns = {
        "group": study.profile.clusters,
        "rows": study.profile.sizes,
        "Jaccard index": jaccard,
        "verdict": verdicts,
    }
    yield Sheet.of("Stability", columns, study.sampled(rows))
    rows, names, matrix = study.agreement
    best = 1 + int(matrix[0, 1:].argmax())
    yield (
        f"Of the other methods, {names[best]} comes nearest to these groups "
        f"({matrix[0, best]:.2f}).{study.sampled(rows)}"
    )
    yield Sheet.of_matrix(
        "Agreement", "method", names, names, matrix, f"Adjusted Rand indices.{study.sampled(rows)}"
    )


def projection(study: Study) -> Iterator[Block]:
    pca, names = study.pca, study.table.columns
    shares, scores = pca.explained_variance_ratio_, pca.transform(study.points)[:, :2]
    axes = [f"PC{axis + 1}" for axis in range(len(shares))]
    leading = listed(names[j] for j in np.argsort(-abs(pca.loadings_[:, 0]), kind="stable")[:3])
    hidden = " Groups that overlap here may lie apart in the other directions." * bool(
        shares[:2].sum() < 0.8 and study.k > 1
    )
    yield (
        f"The picture holds {shares[:2].sum():.0%} of the variance. Its first principal component "
        f"mostly follows {leading}.{hidden}"
    )

    share = 0.95 if study.k <= 8 else 0.5

    def draw() -> Any:
        ax = plot.projection(scores, study.labels, study.table.ids, ellipses=share)
        titles = [f"{axis} ({share:.0%} of the variance)" for axis, share in zip(axes, shares, strict=True)]
        ax.set(xlabel=titles[0], ylabel=titles[1] if len(titles) > 1 else "")
        return ax

    yield Picture(draw, f"The rows on the first components. An ellipse holds about {share:.0%} of its group.")
    yield Picture(lambda: plot.scree(pca), "The scree plot.")
    yield Picture(
        lambda: plot.loadings(pca, names), "Loadings: how much each column goes into each component."
    )
    components = {
        "component": axes,
        "variance": pca.explained_variance_,
        "share": shares,
        "running share": np.cumsum(shares),
    }
    yield Sheet.of("Components", components, "At most the first 40.", 0)
    yield Sheet.of_matrix("Loadings", "column", names, axes, pca.loadings_, shown=0)
    yield Sheet.of_matrix("Scores", study.table.id_header, study.table.ids, axes[:2], scores, shown=0)


def reduced(study: Study) -> Iterator[Block]:
    rows = [members[0] for members in study.profile.members]
    yield "Each group is represented by its row nearest to the centre, in the columns' own units."
    header, lead = (
        ["group", study.table.id_header, *study.table.columns],
        [study.profile.clusters, study.ids(rows)],
    )
    yield Sheet("Reduced data matrix", header, [*lead, *study.raw[rows].T])

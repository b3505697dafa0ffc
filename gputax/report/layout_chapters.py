"""The chapters that lay the rows out in a picture: as trees, and on their principal components.

A chapter is a function that yields the paragraphs, pictures and tables of one section, in order.
"""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from gputax import hierarchy, plot
from gputax.data import NOISE
from gputax.report.document import WORKBOOK_ONLY, Block, Picture, Sheet, join_words
from gputax.report.study import MAX_COMPONENTS, Study

_FAITHFUL_SHARE = 0.8  # of the variance; a projection that holds less may hide the gaps between groups
_MAX_WIDE_ELLIPSES = 8  # more would hide each other
_NOISE_KEY = " Grey crosses are noise."


def trees(study: Study) -> Iterator[Block]:
    yield from _dendrogram(study)
    yield from _dendrite(study)


def _dendrogram(study: Study) -> Iterator[Block]:
    method, rows, Z = study.tree
    ids = study.ids(rows)
    sample_note = study.sample_note(rows)

    text = f"The dendrogram shows in which order the rows merge by the method “{method}”."
    if len(rows) == len(study.pair_rows):  # else there are too many pairs
        r = hierarchy.cophenetic_correlation(Z, study.subset(rows), study.metric, backend=study.backend)
        if np.isfinite(r):
            text += f" Its heights follow the distances with r = {r:.2f}."
    yield text + sample_note

    caption = "The dendrogram."
    if study.k > 1:
        caption += " Colours and numbers in brackets are the groups of this report."
    yield Picture(lambda: plot.dendrogram(Z, ids, study.labels[rows], noise=NOISE), caption + sample_note)

    steps = np.arange(1, len(Z) + 1)
    node_names = np.array([*ids, *(f"merge {step}" for step in steps.tolist())], object)
    first, second, heights, sizes = Z.T
    yield Sheet.from_columns(
        "Merges",
        {
            "merge": steps,
            "first": node_names[first.astype(int)],
            "second": node_names[second.astype(int)],
            "height": heights,
            "rows": sizes.astype(int),
        },
        note=sample_note,
        page_rows=WORKBOOK_ONLY,
    )


def _dendrite(study: Study) -> Iterator[Block]:
    dendrite = study.dendrite
    names = np.array(study.ids(study.dendrite_rows), object)
    labels = study.labels[study.dendrite_rows]
    sample_note = study.sample_note(study.dendrite_rows)
    first, second = dendrite.edges_.T  # the longest link first

    text = (
        "The Wroclaw dendrite joins all rows by the shortest possible links. Its longest link, from "
        f"{names[first[0]]} to {names[second[0]]}, is {dendrite.lengths_[0]:.3g}; the median is "
        f"{np.median(dendrite.lengths_):.3g}."
    )
    caption = "The dendrite."
    if study.n_noise:
        caption += _NOISE_KEY
    elif study.k > 1:
        n_crossing = np.count_nonzero(labels[first] != labels[second])
        text += (
            f" {n_crossing:,} of its links cross between groups; {study.k - 1} would mean that the groups "
            "are wholly apart."
        )
        caption += " Dashed links cross between groups."
    yield text + sample_note
    yield Picture(lambda: plot.dendrite(dendrite, names, labels, noise=NOISE), caption + sample_note)
    yield Sheet.from_columns(
        "Dendrite",
        {"from": names[first], "to": names[second], "length": dendrite.lengths_},
        note=f"Longest first.{sample_note}",
        page_rows=5,
    )


def projection(study: Study) -> Iterator[Block]:
    pca = study.pca
    table = study.table
    shares = pca.explained_variance_ratio_
    scores = pca.transform(study.points)[:, :2]
    components = [f"PC{number}" for number in range(1, len(shares) + 1)]

    yield _projection_description(study)
    yield _projection_picture(study, scores, components)
    yield Picture(lambda: plot.scree(pca), "The scree plot.")
    yield Picture(
        lambda: plot.loadings(pca, table.columns), "Loadings: how much each column goes into each component."
    )
    yield Sheet.from_columns(
        "Components",
        {
            "component": components,
            "variance": pca.explained_variance_,
            "share": shares,
            "running share": np.cumsum(shares),
        },
        note=f"At most the first {MAX_COMPONENTS}.",
        page_rows=WORKBOOK_ONLY,
    )
    yield Sheet.from_matrix(
        "Loadings",
        pca.loadings_,
        corner="column",
        rows=table.columns,
        columns=components,
        page_rows=WORKBOOK_ONLY,
    )
    yield Sheet.from_matrix(
        "Scores",
        scores,
        corner=table.id_header,
        rows=table.ids,
        columns=components[:2],
        page_rows=WORKBOOK_ONLY,
    )


def _projection_description(study: Study) -> str:
    shown_share = study.pca.explained_variance_ratio_[:2].sum()
    heaviest = np.argsort(-abs(study.pca.loadings_[:, 0]), kind="stable")[:3]
    names = join_words(study.table.columns[column] for column in heaviest)
    text = (
        f"The picture holds {shown_share:.0%} of the variance. Its first principal component mostly "
        f"follows {names}."
    )
    if study.k > 1 and shown_share < _FAITHFUL_SHARE:
        text += " Groups that overlap here may lie apart in the other directions."
    return text


def _projection_picture(study: Study, scores: np.ndarray, components: list[str]) -> Picture:
    coverage = 0.95 if study.k <= _MAX_WIDE_ELLIPSES else 0.5
    titles = [
        f"{component} ({share:.0%} of the variance)"
        for component, share in zip(components, study.pca.explained_variance_ratio_, strict=True)
    ]

    def draw() -> Axes:
        ax = plot.projection(scores, study.labels, study.table.ids, ellipses=coverage, noise=NOISE)
        ax.set(xlabel=titles[0], ylabel=titles[1] if len(titles) > 1 else "")
        return ax

    caption = f"The rows on the first components. An ellipse holds about {coverage:.0%} of its group."
    return Picture(draw, caption + (_NOISE_KEY if study.n_noise else ""))

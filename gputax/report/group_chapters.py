"""The chapters on the clustering: the number of groups, what they are like, and whether to trust them.

A chapter is a function that yields the paragraphs, pictures and tables of one section, in order.
"""

from collections.abc import Iterator

import numpy as np

from gputax import plot
from gputax.data import NOISE
from gputax.report.document import DEFAULT_ROWS, WORKBOOK_ONLY, Block, Picture, Sheet, square_page_rows
from gputax.report.findings import STABLE_JACCARD, TRUSTED_JACCARD
from gputax.report.study import Study

_CRITERION_HEADINGS = {
    "groups": "groups with valleys",
    "evidence": "weakest valley",
    "gap": "gap",
    "gap_error": "its error",
    "bic": "BIC",
    "silhouette": "silhouette",
    "within": "variance left within",
}
_CANDIDATE_HEADINGS = {
    "method": "method",
    "n_pieces": "clusters",
    "n_apart": "groups apart",
    "score": "score",
}
_NOTHING_TO_COMPARE = "There are not two groups, so there is nothing to compare."
_MAX_SPREAD_GROUPS = 8  # of more, the page leaves the standard deviations to the workbook
_SMALL_TABLE = 500  # rows, up to which the page names many members of each group


def choice_of_k(study: Study) -> Iterator[Block]:
    if study.is_by_density:
        yield f"No k was chosen: “{study.recipe.method}” takes each dense region as a group."
        return
    if study.recipe.method == "auto":
        yield from _automatic_choice(study)
        return
    choice = study.choice
    sample_note = study.sample_note(study.choice_rows)
    text = f"The rows were grouped by “{study.recipe.method}” for each number k. The best is {choice.reason}"
    if study.k != choice.best_k:
        text += f" This report has {study.k}."
    if study.suggested_k != choice.best_k:
        text += f" --method auto finds much the same groups. {study.automatic_choice.reason_}"
    yield text + sample_note
    yield Picture(
        lambda: plot.choice_of_k(choice),
        f"A criterion for each k. Only a k whose groups have valleys between them is taken.{sample_note}",
    )
    criteria = {
        heading: choice.table[key] for key, heading in _CRITERION_HEADINGS.items() if key in choice.table
    }
    yield Sheet.from_columns("Choice of k", {"k": choice.table["k"], **criteria}, note=sample_note)


def _automatic_choice(study: Study) -> Iterator[Block]:
    if study.asked != "auto":
        yield f"With k left open: {study.automatic_choice.reason_}"
    yield study.model.reason_
    candidates = study.model.candidates_
    if not candidates:
        return
    columns = {heading: [each[key] for each in candidates] for key, heading in _CANDIDATE_HEADINGS.items()}
    columns["chosen"] = ["yes" if each["chosen"] else "" for each in candidates]
    yield Sheet.from_columns("Choice of k", columns, note="What was tried, in order.")


def groups(study: Study) -> Iterator[Block]:
    if study.k:
        yield _group_list(study)
    if study.n_noise:
        yield f"Noise, in no group: {_member_names(study, np.flatnonzero(study.labels == NOISE))}."
    yield from _members(study)
    if study.k > 1:
        yield from _group_statistics(study)
        yield from _group_distances(study)
        yield from _silhouettes(study)


def _group_list(study: Study) -> Sheet:
    profile = study.profile
    return Sheet.from_columns(
        "Groups",
        {
            "group": profile.clusters,
            "rows": profile.sizes,
            "mean distance to centre": profile.within,
            "members, most typical first": [_member_names(study, rows) for rows in profile.members],
        },
        page_rows=60,
    )


def _members(study: Study) -> Iterator[Block]:
    distances = study.profile.distances if study.k else np.full(study.n, np.nan)
    id_header = study.table.id_header
    if id_header == "group":
        id_header += " "  # to differ from the next heading
    yield Sheet.from_columns(
        "Members",
        {id_header: study.table.ids, "group": study.labels, "distance to centre": distances},
        note="Every row, in the order of the file." + (" Group -1 is noise." if study.n_noise else ""),
        page_rows=WORKBOOK_ONLY,
    )


def _member_names(study: Study, rows: np.ndarray) -> str:
    limit = 100 if study.n <= _SMALL_TABLE else 12
    names = ", ".join(study.ids(rows[:limit]))
    return f"{names} and {len(rows) - limit:,} more" if len(rows) > limit else names


def _group_statistics(study: Study) -> Iterator[Block]:
    names = study.table.columns
    profile = study.raw_profile
    headings = [f"group {group}" for group in profile.clusters]

    def sheet(title: str, statistic: np.ndarray, page_rows: int, note: str = "") -> Sheet:
        return Sheet.from_matrix(
            title, statistic.T, corner="column", rows=names, columns=headings, note=note, page_rows=page_rows
        )

    yield Picture(
        lambda: plot.means(study.raw, study.labels, names, noise=NOISE),
        "The plot of means: how each group differs from the whole.",
    )
    yield Picture(
        lambda: plot.rays(study.raw, study.labels, names, noise=NOISE),
        "The ray diagram. The dotted ring is the mean of all rows in groups.",
    )
    yield sheet("Means", profile.means, DEFAULT_ROWS, note="In the columns' own units.")
    deviation_rows = DEFAULT_ROWS if study.k <= _MAX_SPREAD_GROUPS else WORKBOOK_ONLY
    yield sheet("Standard deviations", profile.deviations, deviation_rows)
    yield sheet("Minima", profile.minima, WORKBOOK_ONLY)
    yield sheet("Maxima", profile.maxima, WORKBOOK_ONLY)


def _group_distances(study: Study) -> Iterator[Block]:
    profile = study.profile
    to_others = np.where(np.eye(study.k, dtype=bool), np.inf, profile.between)
    i, j = np.unravel_index(to_others.argmin(), to_others.shape)
    loneliest = to_others.min(axis=1).argmax()
    yield (
        f"The centres of groups {i} and {j} lie nearest ({to_others[i, j]:.3g}). Group {loneliest} lies "
        "farthest from any other."
    )
    yield Picture(
        lambda: plot.euler_circles(study.points, study.labels, noise=NOISE),
        "Euler circles. Areas follow the groups' sizes, in brackets, and positions their distances.",
    )
    yield Sheet.from_matrix(
        "Group distances",
        profile.between,
        corner="group",
        rows=profile.clusters,
        columns=profile.clusters,
        note="Euclidean, between the centres.",
        page_rows=square_page_rows(study.k),
    )


def _silhouettes(study: Study) -> Iterator[Block]:
    labels = study.labels[study.pair_rows]
    sample_note = study.sample_note(study.pair_rows)
    yield Picture(
        lambda: plot.silhouette(study.silhouettes, labels, noise=NOISE),
        f"Silhouettes. A row near 1 sits well in its group; one below 0 is nearer to another.{sample_note}",
    )
    yield Sheet.from_columns(
        "Silhouettes",
        {"id": study.ids(study.pair_rows), "group": labels, "silhouette": study.silhouettes},
        note=sample_note,
        page_rows=WORKBOOK_ONLY,
    )


def anova(study: Study) -> Iterator[Block]:
    if study.k <= 1:
        yield _NOTHING_TO_COMPARE
        return
    result = study.raw_profile.anova
    if result is None:  # every row is a group
        return
    yield (
        "A large F means that the groups differ much in a column, beside its spread within them. The "
        "groups were chosen to differ, so p only describes; it is no test. The degrees of freedom are "
        f"{study.k - 1} and {study.n - study.n_noise - study.k:,}."
    )
    order = study.columns_by_explained_share
    yield Sheet.from_columns(
        "ANOVA",
        {
            "column": np.array(study.table.columns, object)[order],
            "share explained": study.explained_shares[order],
            "F": result.f[order],
            "p": result.p[order],
            "squares between": result.between_ss[order],
            "squares within": result.within_ss[order],
        },
    )


def stability_and_agreement(study: Study) -> Iterator[Block]:
    if study.k <= 1:
        yield _NOTHING_TO_COMPARE
        return
    yield from _stability(study)
    yield from _agreement(study)


def _stability(study: Study) -> Iterator[Block]:
    stability = study.stability
    sample_note = study.sample_note(study.stability_rows)
    if study.resampling == "bootstrap":
        draws = f"The rows were drawn again {study.n_resamples} times, with replacement,"
    else:
        draws = f"Four fifths of the rows were drawn {study.n_resamples} times,"
    yield (
        f"{draws} and grouped afresh. A group's "
        f"Jaccard index is its mean overlap with its best match; under {TRUSTED_JACCARD} it is in doubt. The "
        f"groupings agree with this one at an adjusted Rand index of {stability.ari:.2f}, where 1 is the "
        f"same and 0 is chance.{sample_note}"
    )
    yield Sheet.from_columns(
        "Stability",
        {
            "group": study.profile.clusters,
            "rows": study.profile.sizes,
            "Jaccard index": stability.jaccard,
            "verdict": [_stability_verdict(jaccard) for jaccard in stability.jaccard],
        },
        note=sample_note,
    )


def _stability_verdict(jaccard: float) -> str:
    if np.isnan(jaccard):
        return "never drawn"
    if jaccard >= STABLE_JACCARD:
        return "stable"
    return "fair" if jaccard >= TRUSTED_JACCARD else "in doubt"


def _agreement(study: Study) -> Iterator[Block]:
    rows, methods, rand_indices = study.agreement
    sample_note = study.sample_note(rows) if len(rows) < study.n - study.n_noise else ""
    with_reported = rand_indices[0]
    nearest = 1 + int(with_reported[1:].argmax())
    yield (
        f"Of the other methods, {methods[nearest]} comes nearest to these groups "
        f"({with_reported[nearest]:.2f}).{sample_note}"
    )
    yield Sheet.from_matrix(
        "Agreement",
        rand_indices,
        corner="method",
        rows=methods,
        columns=methods,
        note=f"Adjusted Rand indices.{sample_note}",
    )


def reduced_matrix(study: Study) -> Iterator[Block]:
    if study.k == 0:
        yield "There is no group to represent."
        return
    rows = study.typical_rows
    yield "Each group is represented by its row nearest to the centre, in the columns' own units."
    yield Sheet(
        "Reduced data matrix",
        header=["group", study.table.id_header, *study.table.columns],
        columns=[study.profile.clusters, study.ids(rows), *study.raw[rows].T],
    )

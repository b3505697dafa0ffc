"""The chapters on the table itself: its columns, its matrices and its pleiades.

A chapter is a function that yields the paragraphs, pictures and tables of one section, in order.
"""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from gputax import plot
from gputax.data import NOISE, takes_mixed_columns
from gputax.methods import RESIST_OUTLIERS
from gputax.report.document import (
    WORKBOOK_ONLY,
    Block,
    Picture,
    Sheet,
    count_noun,
    join_words,
    square_page_rows,
)
from gputax.report.study import Study
from gputax.similarity import Correlation
from gputax.similarity.correlations import ZONES

_MAX_COPIED_CELLS = 500_000  # of the workbook's copy of the data; the user has it already
_MAX_NAMED_ROWS = 36  # whose names fit along a heat map


def data(study: Study) -> Iterator[Block]:
    is_empty = np.isnan(study.table.values)
    yield _table_description(study)
    yield from _special_columns(study)
    yield _scaling_description(study)
    yield _column_statistics(study, is_empty)
    yield from _filled_cells(study, is_empty)
    yield _copy_of_data(study)


def _table_description(study: Study) -> str:
    table = study.table
    if table.id_column is None:
        names = "their numbers"
    else:
        names = f"the column {table.id_column or 'without a name'}"
    text = (
        f"The table has {count_noun(study.n, 'row')} and {count_noun(study.d, 'column')} of numbers. "
        f"Rows are named by {names}."
    )
    if table.detected:
        text += f" It was read as: {table.detected}."
    return text


def _special_columns(study: Study) -> Iterator[str]:
    table = study.table
    categories = study.preparation.categories
    kinds = {
        "Text columns used as categories": categories,
        "Text columns left out": [name for name in table.text_columns if name not in categories],
        "Empty columns left out": table.empty_columns,
        "Constant columns, which count for nothing": list(compress(table.columns, study.is_constant)),
    }
    for kind, names in kinds.items():
        if names:
            yield f"{kind}: {join_words(names, limit=30)}."


def _scaling_description(study: Study) -> str:
    if takes_mixed_columns(study.metric):
        return (
            "Gower's distance scales each column by its range and skips gaps. Means and projections "
            "fill them with medians."
        )
    if study.preparation.scale is None:
        return "The columns keep their units, so those with large values weigh most."
    text = "Each column was standardised to mean 0 and standard deviation 1, so that all weigh alike."
    if study.recipe.method in RESIST_OUTLIERS:
        text += " Rows with far values, if any, did not count."
    return text


def _column_statistics(study: Study, is_empty: np.ndarray) -> Sheet:
    values = np.where(is_empty, np.nan, study.raw) if is_empty.any() else study.raw
    return Sheet.from_columns(
        "Columns",
        {
            "column": study.table.columns,
            "mean": np.nanmean(values, axis=0),
            "st. dev.": np.nanstd(values, axis=0, ddof=1),
            "least": np.nanmin(values, axis=0),
            "median": np.nanmedian(values, axis=0),
            "greatest": np.nanmax(values, axis=0),
            "empty": is_empty.sum(axis=0),
        },
    )


def _filled_cells(study: Study, is_empty: np.ndarray) -> Iterator[Sheet]:
    medians = study.preparation.medians
    file_rows = study.table.rows
    if medians is None or file_rows is None or not is_empty.any():
        return
    rows, columns = np.nonzero(is_empty)
    yield Sheet.from_columns(
        "Filled cells",
        {
            "id": study.ids(rows),
            "row of the file": file_rows[rows],
            "column": np.array(study.table.columns, object)[columns],
            "median": medians[columns],
        },
        note="Empty cells were given their column's median.",
        page_rows=15,
    )


def _copy_of_data(study: Study) -> Block:
    if study.raw.size > _MAX_COPIED_CELLS:
        return "Left out for size: the workbook holds no copy of the data."
    return Sheet.from_matrix(
        "Data",
        study.raw,
        corner=study.table.id_header,
        rows=study.table.ids,
        columns=study.table.columns,
        note="The numbers, with gaps filled.",
        page_rows=WORKBOOK_ONLY,
    )


def similarities(study: Study) -> Iterator[Block]:
    yield (
        "Each value is coded by whether it lies above each quartile of its column. Two rows' similarity is "
        "the share of these answers on which they agree (simple matching), from 0 to 1."
    )
    yield _extreme_pairs(study, study.similarities, unlikeness=-study.similarities)
    yield from _matrix_of_rows(study, study.similarities, "Similarities", "similarity")


def distances(study: Study) -> Iterator[Block]:
    yield f"Distances between the rows, by the metric “{study.metric}”, are what the groups are built on."
    yield _extreme_pairs(study, study.distances, unlikeness=study.distances)
    yield from _matrix_of_rows(study, study.distances, "Distances", "distance")


def _extreme_pairs(study: Study, matrix: np.ndarray, unlikeness: np.ndarray) -> str:
    """The text quotes `matrix`, and ranks the pairs by `unlikeness`."""
    ids = study.ids(study.matrix_rows)
    first, second = np.triu_indices(len(ids), 1)
    values = matrix[first, second]

    def describe(pair: int) -> str:
        return f"{ids[first[pair]]} and {ids[second[pair]]} ({values[pair]:.3g})"

    alike_first = np.argsort(unlikeness[first, second], kind="stable")
    oddest_row = int(unlikeness.sum(axis=1).argmax())
    text = (
        f"The most alike are {describe(alike_first[0])}; the least alike are {describe(alike_first[-1])}. "
        f"{ids[oddest_row]} is least like the rest."
    )
    labels = study.labels[study.matrix_rows]
    are_grouped = (labels[first] != NOISE) & (labels[second] != NOISE)
    in_one_group = are_grouped & (labels[first] == labels[second])
    in_two_groups = are_grouped & ~in_one_group
    if in_one_group.any() and in_two_groups.any():
        within = values[in_one_group].mean()
        between = values[in_two_groups].mean()
        text += f" The mean is {within:.3g} within groups and {between:.3g} between them."
    return text + study.sample_note(study.matrix_rows)


def _matrix_of_rows(study: Study, matrix: np.ndarray, title: str, quantity: str) -> Iterator[Block]:
    ids = study.ids(study.matrix_rows)
    sample_note = study.sample_note(study.matrix_rows)
    names = ids if len(ids) <= _MAX_NAMED_ROWS else None
    if study.k > 1:
        caption = f"{title} between rows, group by group. Blocks on the diagonal are groups."
        if study.n_noise:
            caption += " Noise comes first."
    else:
        caption = f"{title} between rows."
    yield Picture(lambda: plot.heat_map(matrix, names, names, title=quantity), caption + sample_note)
    yield Sheet.from_matrix(
        title,
        matrix,
        corner=study.table.id_header,
        rows=ids,
        columns=ids,
        note=sample_note,
        page_rows=square_page_rows(len(ids)),
    )


def correlations(study: Study) -> Iterator[Block]:
    if len(study.correlation_columns) < 2:
        yield "Only one column varies, so there are no correlations."
        return
    correlation = study.correlation
    names = correlation.columns
    size_note = ""
    if len(names) < np.count_nonzero(~study.is_constant):
        size_note = f" Left out for size: all but the {len(names)} columns in which the groups differ most."

    yield _correlation_counts(correlation) + size_note
    yield Picture(lambda: plot.correlation_map(correlation), "Pearson's r, coloured by zone.")
    yield _correlation_tests(correlation)
    yield Sheet.from_matrix(
        "Correlations",
        correlation.r,
        corner="column",
        rows=names,
        columns=names,
        note=size_note,
        page_rows=WORKBOOK_ONLY,
    )


def _correlation_counts(correlation: Correlation) -> str:
    zones = correlation.zones[np.triu_indices(len(correlation.columns), 1)]
    n_weak, n_significant, n_strong = np.bincount(zones, minlength=len(ZONES))
    critical_r = np.nanmin(correlation.critical_r)
    return (
        f"Of {count_noun(len(zones), 'pair')} of columns, {n_strong:,} correlate strongly (|r| of at least "
        f"0.7), {n_significant:,} less but significantly (|r| from {critical_r:.3f}, at the 5% level), and "
        f"{n_weak:,} weakly. Each pair uses the rows in which both have a value."
    )


def _correlation_tests(correlation: Correlation) -> Sheet:
    names = np.array(correlation.columns, object)
    first, second = np.triu_indices(len(names), 1)
    strongest_first = np.argsort(-abs(correlation.r[first, second]), kind="stable")
    first = first[strongest_first]
    second = second[strongest_first]
    return Sheet.from_columns(
        "Correlation tests",
        {
            "column": names[first],
            "with": names[second],
            "r": correlation.r[first, second],
            "n": correlation.n[first, second],
            "t": correlation.t[first, second],
            "p": correlation.p[first, second],
            "zone": np.take(ZONES, correlation.zones[first, second]),
        },
        note="Strongest first.",
        page_rows=10,
    )


def pleiades(study: Study) -> Iterator[Block]:
    if len(study.correlation_columns) < 2:
        yield "Only one column varies, so there are no pleiades."
        return
    model = study.pleiades
    names = np.array(study.correlation.columns, object)
    members = [names[model.labels_ == pleiad] for pleiad in range(model.n_groups_)]
    n_sets = sum(len(columns) > 1 for columns in members)
    n_lone = sum(len(columns) == 1 for columns in members)

    yield (
        f"A pleiad is a set of columns that are linked by |r| of at least {model.threshold_:.2f}, and so "
        f"say much the same. {_pleiad_counts(n_sets, n_lone)}"
    )
    yield Picture(lambda: plot.pleiades(model), "Each column hangs from its strongest link, with their r.")
    yield Sheet.from_columns(
        "Pleiades",
        {
            "pleiad": np.arange(len(members)),
            "columns": ["; ".join(columns) for columns in members],
            "representative": names[model.representatives_],
        },
        page_rows=15 if n_sets else WORKBOOK_ONLY,
    )
    yield Sheet.from_columns(
        "Pleiad links",
        {
            "column": names[model.edges_[:, 1]],
            "linked to": names[model.edges_[:, 0]],
            "r": model.correlations_,
            "slope": model.slopes_,
            "intercept": model.intercepts_,
        },
        page_rows=WORKBOOK_ONLY,
    )


def _pleiad_counts(n_sets: int, n_lone: int) -> str:
    if n_sets == 0:
        return "There is none."
    verb = "is" if n_sets == 1 else "are"
    return (
        f"There {verb} {count_noun(n_sets, 'such set')}, and {count_noun(n_lone, 'lone column')}. "
        "One column can stand for each set."
    )

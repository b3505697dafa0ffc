"""Puts the chapters in order, and writes the two files."""

import platform
import warnings
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from gputax.progress import progress
from gputax.report import data_chapters, group_chapters, layout_chapters
from gputax.report.document import Block, Picture, Section, Sheet
from gputax.report.findings import group_traits, main_findings
from gputax.report.page import write_page
from gputax.report.study import Study
from gputax.report.svg import render
from gputax.report.workbook import write_workbook
from gputax.version import __version__

_CHAPTERS = {
    "The data": data_chapters.data,
    "Similarity": data_chapters.similarities,
    "Correlation": data_chapters.correlations,
    "Distances": data_chapters.distances,
    "Correlation pleiades": data_chapters.pleiades,
    "The choice of k": group_chapters.choice_of_k,
    "Dendrogram and dendrite": layout_chapters.trees,
    "The groups": group_chapters.groups,
    "Analysis of variance (ANOVA)": group_chapters.anova,
    "Stability and agreement": group_chapters.stability_and_agreement,
    "Projection": layout_chapters.projection,
    "The reduced data matrix": group_chapters.reduced_matrix,
}
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba")  # whose versions the report records


def write_report(
    study: Study, title: str, command: str, page: Path, workbook: Path, verbose: bool
) -> list[str]:
    """Write the page and the workbook, and return the findings, which end with any method's warnings.

    `title` names the data, and `command` is the command line that reproduces the report.
    """
    n_steps = len(_CHAPTERS) + 2  # the findings come before, and the files after
    with (
        progress(verbose, "Report", "steps", n_steps) as tick,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", UserWarning)
        findings = list(main_findings(study))
        sections = [Section("Findings", _summary(study))]
        tick(1)

        for name, chapter in _CHAPTERS.items():
            sections.append(Section(name, _render_pictures(chapter(study))))
            tick(1)
        findings += _cautions(caught)
        sections.append(Section("How to reproduce it", [_settings(study, command)]))

        sheets = [block for section in sections for block in section.blocks if isinstance(block, Sheet)]
        write_workbook(workbook, sheets)
        write_page(page, title, findings, sections)
        tick(1)
    return findings


def _render_pictures(blocks: Iterable[Block]) -> list[Block]:
    return [render(block) if isinstance(block, Picture) else block for block in blocks]


def _cautions(caught: list[warnings.WarningMessage]) -> list[str]:
    """The warnings that are meant for users, each once."""
    messages = [str(warning.message) for warning in caught if issubclass(warning.category, UserWarning)]
    return [f"Caution: {message}" for message in dict.fromkeys(messages)]


def _summary(study: Study) -> list[Block]:
    if study.k <= 1:
        return []
    summary = Sheet.from_columns(
        "Summary",
        {
            "group": study.profile.clusters,
            "rows": study.profile.sizes,
            "what marks it": group_traits(study),
            "most typical": study.ids(study.typical_rows),
        },
    )
    return [summary]


def _settings(study: Study, command: str) -> Sheet:
    settings = {
        "command": command,
        "seed": str(study.recipe.seed),
        "method": study.recipe.method,
        "groups": str(study.k),
        **({"noise rows": str(study.n_noise)} if study.n_noise else {}),
        "backend": study.model.backend_,
        "gputax": __version__,
        "Python": platform.python_version(),
        **{library: version(library) for library in _LIBRARIES},
    }
    return Sheet.from_columns("Settings", {"setting": list(settings), "value": list(settings.values())})

"""`gputax report`"""

import shlex
import sys
from argparse import Namespace

from gputax.cli.cluster import checked_data, recipe_of, save_clusters
from gputax.cli.tables import opened
from gputax.report.assembly import write_report
from gputax.report.study import Study

_SLOW = 100_000  # cells, from which the progress bar shows unasked


def run(arguments: Namespace) -> None:
    recipe, folder = recipe_of(arguments), arguments.output
    outputs = folder / "tables.xlsx", arguments.save_model
    with opened(arguments, *outputs, main=folder / "report.html") as (source, (page, workbook, saved)):
        data = checked_data(source)
        assert source.preparation
        study = Study(source.table, source.preparation, data, recipe, arguments.k)
        verbose = arguments.verbose or sys.stderr.isatty() or data.size >= _SLOW
        command = shlex.join(["gputax", *arguments.words])
        findings = write_report(study, arguments.file.name, command, page, workbook, verbose)
        if saved:
            save_clusters(saved, source, study.model, data)
    print("", *findings, sep="\n")

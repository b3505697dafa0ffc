"""The command line's grammar: each command with its options.

Parsing sets `arguments.module` to the module of `gputax.cli` that runs the command.
"""

import argparse
from argparse import ArgumentParser
from pathlib import Path
from typing import NoReturn, TypeAlias

from gputax.cli import options
from gputax.cli.options import add_choice, add_optional_choice, whole_number
from gputax.methods import SEGMENTATIONS
from gputax.version import __version__

Commands: TypeAlias = argparse._SubParsersAction


class _OneLineErrorParser(ArgumentParser):
    """It reports a mistake without printing the usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gputax: error: {message} (see {self.prog} --help)\n")


def build_parser() -> ArgumentParser:
    parser = _OneLineErrorParser(prog="gputax", description="Cluster analysis on the GPU and the CPU.")
    parser.add_argument("--version", action="version", version=f"gputax {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")
    _add_report(commands)
    _add_cluster(commands)
    _add_segment(commands)
    _add_predict(commands)
    _add_distances(commands)
    _add_similarity(commands)
    _add_correlate(commands)
    _add_pleiades(commands)
    _add_concordance(commands)
    _add_project(commands)
    _add_substitutes(commands)
    _add_check(commands)
    _add_info(commands)
    return parser


def _add_command(commands: Commands, name: str, about: str, *, output: str, module: str) -> ArgumentParser:
    """A command that writes something. `output` is the help of its -o."""
    command = commands.add_parser(name, help=about, description=about)
    command.set_defaults(module=module)
    command.add_argument("-o", "--output", type=Path, required=True, metavar="OUT", help=output)
    options.add_backend(command)
    command.add_argument("--memory", metavar="SIZE", help="such as 2GB; a matrix that needs more is streamed")
    return command


def _add_table_command(
    commands: Commands, name: str, about: str, *, output: str, module: str, can_transpose: bool = True
) -> ArgumentParser:
    """A command that reads one table."""
    command = _add_command(commands, name, about, output=output, module=module)
    formats = "CSV, TSV, text, xlsx, xls, ods, Parquet, .npy, Zarr or HDF5"
    command.add_argument("file", type=Path, help=formats)
    reading = options.add_reading(command)
    reading.add_argument("--columns", nargs="+", metavar="NAME", help="default: every column of numbers")
    if can_transpose:
        command.add_argument("--transpose", action="store_true", help="swap the roles of rows and columns")
    return command


def _add_report(commands: Commands) -> None:
    about = "analyse a table and write a report"
    output = "a folder for report.html and tables.xlsx"
    command = _add_table_command(
        commands, "report", about, output=output, module="report", can_transpose=False
    )
    options.add_cluster_count(command, default="auto")
    options.add_clustering(command)


def _add_cluster(commands: Commands) -> None:
    about = "cluster the rows of a table"
    output = "gets each row's id and cluster, which is -1 for noise"
    command = _add_table_command(commands, "cluster", about, output=output, module="cluster")
    options.add_cluster_count(command, default=None)
    trees = options.add_clustering(command)
    trees.add_argument("--newick", type=Path, metavar="FILE", help="also write the tree")


def _add_segment(commands: Commands) -> None:
    about = "segment images and volumes"
    output = "a folder for labels and previews"
    command = _add_command(commands, "segment", about, output=output, module="segment")
    command.add_argument(
        "images", type=Path, nargs="+", metavar="image", help="or a folder; one model fits them all"
    )
    command.add_argument("-k", type=whole_number(1), required=True, help="the number of segments")
    options.add_fitting(command, SEGMENTATIONS)
    options.add_seed(command)
    command.add_argument("--each", action="store_true", help="fit each image by itself")
    add_choice(command, "--space", ("auto", "lab", "raw"))
    command.add_argument(
        "--position", type=float, default=0.0, metavar="W", help="the weight of a pixel's place"
    )
    command.add_argument("--smoothing", type=float, default=0.0, metavar="SIGMA", help="of a blur, in pixels")
    command.add_argument(
        "--min-size", type=whole_number(0), default=0, metavar="N", help="merge smaller islands"
    )
    options.add_images(command)


def _add_predict(commands: Commands) -> None:
    output = "a CSV file; for images, a folder"
    command = _add_command(commands, "predict", "apply a saved model", output=output, module="predict")
    command.add_argument("model", type=Path, help="from --save-model or gputax.save")
    command.add_argument(
        "files", type=Path, nargs="+", metavar="file", help="tables, images or folders of images"
    )
    options.add_verbose(command)
    options.add_images(command)
    options.add_reading(command)


def _add_distances(commands: Commands) -> None:
    about = "distances between rows"
    command = _add_table_command(commands, "distances", about, output="gets the matrix", module="matrix")
    options.add_scaling(command, default_metric="euclidean")


def _add_similarity(commands: Commands) -> None:
    about = "binary similarities between rows"
    command = _add_table_command(commands, "similarity", about, output="gets the matrix", module="matrix")
    add_choice(
        command,
        "--coefficient",
        ("simple_matching", "russell_rao", "hamann", "rogers_tanimoto", "jaccard", "dice", "ochiai"),
    )
    add_choice(command, "--coding", ("nonzero", "bits", "median", "quantiles"))


def _add_correlate(commands: Commands) -> None:
    about = "correlations between columns"
    command = _add_table_command(commands, "correlate", about, output="gets the matrix", module="correlate")
    command.add_argument("--tests", type=Path, metavar="FILE", help="also write each pair's test and zone")
    options.add_correlation(command)


def _add_pleiades(commands: Commands) -> None:
    about = "group correlated columns"
    output = "gets each column's group and link"
    command = _add_table_command(commands, "pleiades", about, output=output, module="correlate")
    options.add_threshold(command)
    add_choice(command, "--growth", ("tree", "chain"))
    options.add_correlation(command)


def _add_concordance(commands: Commands) -> None:
    about = "how well columns agree in ranking the rows"
    _add_table_command(commands, "concordance", about, output="gets Kendall's W", module="correlate")


def _add_project(commands: Commands) -> None:
    about = "place the rows on a few axes"
    output = "gets each row's coordinates"
    command = _add_table_command(commands, "project", about, output=output, module="project")
    options.add_fitting(command, ("pca", "factors", "sammon", "som"))
    options.add_scaling(command)
    default_count = "default: 2; for factors, by Kaiser's rule"
    command.add_argument("-n", "--components", type=whole_number(1), metavar="N", help=default_count)
    command.add_argument(
        "--sort-by", type=whole_number(1), metavar="AXIS", help="list the rows from highest to lowest on it"
    )
    command.add_argument("--loadings", type=Path, metavar="FILE", help="also write the loadings")
    add_optional_choice(command, "--extraction", ("uls", "ml", "pca"), "of factors; default: uls")
    rotations = ("varimax", "quartimax", "promax", "oblimin")
    add_optional_choice(command, "--rotation", rotations, "of factors; default: none")
    command.add_argument("--exponent", type=float, help="of sammon; default: -1")
    command.add_argument(
        "--grid", type=whole_number(1), nargs=2, metavar=("ROWS", "COLUMNS"), help="of som; default: 10 10"
    )
    add_optional_choice(command, "--topology", ("rectangular", "hexagonal"), "of som")


def _add_substitutes(commands: Commands) -> None:
    about = "find analogues for some rows"
    command = _add_table_command(
        commands, "substitutes", about, output="gets the analogues", module="substitutes", can_transpose=False
    )
    command.add_argument("--by", required=True, metavar="NAME", help="the column that marks the rows")
    command.add_argument("--need", required=True, metavar="MARK", help="the mark of the rows to replace")
    command.add_argument("--offer", metavar="MARK", help="that of the rows on offer; default: all the others")
    command.add_argument(
        "-k", type=whole_number(1), default=3, help="analogues for each; default: %(default)s"
    )
    unit = "in standard deviations; default: from the offers' spacing"
    command.add_argument("--max-distance", type=float, metavar="D", help=unit)


def _add_check(commands: Commands) -> None:
    about = "test every pass of a backend against its definition, and time it"
    command = commands.add_parser("check", help=about, description=about)
    command.set_defaults(module="check")
    options.add_backend(command)
    command.add_argument("--small", action="store_true", help="take a sixteenth of the rows")


def _add_info(commands: Commands) -> None:
    command = commands.add_parser("info", help="show versions, devices and the choice of backend")
    command.set_defaults(module="info")

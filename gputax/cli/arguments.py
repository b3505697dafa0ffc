"""The command line's grammar."""

import argparse
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NoReturn

import gputax
from gputax.checks import BACKENDS
from gputax.methods import LINKAGES, METHODS, PARTITIONS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gputax: error: {message} (see {self.prog} --help)\n")


def _whole_number(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return convert


def _count_or_auto(text: str) -> int | str:
    return text if text == "auto" else _whole_number(1)(text)


def _add_clustering(
    command: argparse.ArgumentParser, methods: Collection[str], output: str, about: str
) -> None:
    command.add_argument("-o", "--output", type=Path, required=True, metavar=output, help=about)
    command.add_argument(
        "--method", choices=methods, default="kmeans", metavar="M", help="%(choices)s; default: %(default)s"
    )
    command.add_argument("--seed", type=_whole_number(0), default=0, help="default: %(default)s")
    command.add_argument("--backend", choices=BACKENDS, default="auto", help="default: %(default)s")
    command.add_argument("-v", "--verbose", action="store_true", help="show a progress bar")


def parser() -> argparse.ArgumentParser:
    main = _Parser(prog="gputax", description="Cluster analysis on the GPU and the CPU.")
    main.add_argument("--version", action="version", version=f"gputax {gputax.__version__}")
    commands = main.add_subparsers(dest="command", required=True)

    cluster = commands.add_parser("cluster", help="cluster the rows of a table")
    cluster.add_argument("file", type=Path, help="comma-separated UTF-8, with a header")
    cluster.add_argument(
        "-k", type=_count_or_auto, required=True, help="the number of clusters; auto for the dendrite"
    )
    _add_clustering(cluster, METHODS, "OUT.csv", "gets each row's id and cluster")
    cluster.add_argument("--id-column", metavar="NAME", help="the column that names the rows")
    cluster.add_argument("--columns", nargs="+", metavar="NAME", help="default: every column of numbers")
    cluster.add_argument(
        "--no-standardize",
        "--no-standardise",
        dest="standardize",
        action="store_false",
        help="keep the columns' units; by default each is scaled to variance 1",
    )
    trees = cluster.add_argument_group("trees")
    trees.add_argument("--metric", help="default: euclidean")
    trees.add_argument("--beta", type=float, help="of flexible linkage; default: -0.25")
    trees.add_argument(
        "--coefficients", type=float, nargs=4, metavar=("AP", "AQ", "B", "G"), help="of lance-williams"
    )
    trees.add_argument("--linkage", choices=LINKAGES, metavar="L", help="of combined; default: ward")
    trees.add_argument(
        "--representatives", type=_whole_number(2), metavar="N", help="of combined; default: 1000"
    )
    trees.add_argument("--newick", type=Path, metavar="FILE", help="also write the tree")

    segment = commands.add_parser("segment", help="segment photographs by colour")
    segment.add_argument(
        "images", type=Path, nargs="+", metavar="image", help="8-bit; each is fitted by itself"
    )
    segment.add_argument("-k", type=_whole_number(1), required=True, help="the number of segments")
    _add_clustering(segment, PARTITIONS, "DIR", "gets NAME.labels.png and NAME.preview.png")

    commands.add_parser("info", help="show versions, devices and the choice of backend")
    return main

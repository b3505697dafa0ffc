"""The command line's grammar."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import gputax
from gputax.checks import BACKENDS
from gputax.methods import METHODS


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gputax: error: {message} (see {self.prog} --help)\n")


def _whole_number(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return convert


def _add_clustering(command: argparse.ArgumentParser, output: str, about: str) -> None:
    command.add_argument("-k", type=_whole_number(1), required=True, help="the number of clusters")
    command.add_argument("-o", "--output", type=Path, required=True, metavar=output, help=about)
    command.add_argument("--method", choices=METHODS, default="kmeans", help="default: %(default)s")
    command.add_argument("--seed", type=_whole_number(0), default=0, help="default: %(default)s")
    command.add_argument("--backend", choices=BACKENDS, default="auto", help="default: %(default)s")
    command.add_argument("-v", "--verbose", action="store_true", help="show a progress bar")


def parser() -> argparse.ArgumentParser:
    main = _Parser(prog="gputax", description="Cluster analysis on the GPU and the CPU.")
    main.add_argument("--version", action="version", version=f"gputax {gputax.__version__}")
    commands = main.add_subparsers(dest="command", required=True)

    cluster = commands.add_parser("cluster", help="cluster the rows of a table")
    cluster.add_argument("file", type=Path, help="comma-separated UTF-8, with a header")
    _add_clustering(cluster, "OUT.csv", "gets each row's id and cluster")
    cluster.add_argument("--id-column", metavar="NAME", help="the column that names the rows")
    cluster.add_argument("--columns", nargs="+", metavar="NAME", help="default: every column of numbers")
    cluster.add_argument(
        "--no-standardize",
        "--no-standardise",
        dest="standardize",
        action="store_false",
        help="keep the columns' units; by default each is scaled to variance 1",
    )

    segment = commands.add_parser("segment", help="segment photographs by colour")
    segment.add_argument(
        "images", type=Path, nargs="+", metavar="image", help="8-bit; each is fitted by itself"
    )
    _add_clustering(segment, "DIR", "gets NAME.labels.png and NAME.preview.png")

    commands.add_parser("info", help="show versions, devices and the choice of backend")
    return main

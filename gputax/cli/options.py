"""The options that several commands share, and the types of their values."""

import argparse
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from gputax.checks import BACKENDS
from gputax.methods import METHODS
from gputax.registry import LINKAGE_METHODS

OptionGroup: TypeAlias = argparse._ActionsContainer  # a parser, or a group of its options

# The options that are passed to `read_table` under the same names.
READING_OPTIONS = (
    "id_column",
    "columns",
    "encoding",
    "delimiter",
    "decimal",
    "sheet",
    "header_row",
    "skip_rows",
)


def whole_number(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return convert


# argparse quotes the names of the next three functions when one of them raises ValueError.
def _count_or_auto(text: str) -> int | str:
    return text if text == "auto" else whole_number(1)(text)


def _number_or_word(text: str) -> float | str:
    return text if text.isalpha() else float(text)


def _axis(text: str) -> int | str | None:
    if text.lower() == "none":
        return None
    return text if text == "auto" else int(text)


def add_choice(group: OptionGroup, option: str, choices: Collection[str]) -> None:
    """An option whose default is the first choice."""
    default = next(iter(choices))
    about = "%(choices)s; default: %(default)s"
    group.add_argument(option, choices=choices, default=default, metavar="NAME", help=about)


def add_optional_choice(group: OptionGroup, option: str, choices: Collection[str], about: str) -> None:
    """An option that is None unless it is given."""
    group.add_argument(option, choices=choices, metavar="NAME", help=f"%(choices)s; {about}")


def add_backend(command: ArgumentParser) -> None:
    add_choice(command, "--backend", BACKENDS)


def add_verbose(command: ArgumentParser) -> None:
    command.add_argument("-v", "--verbose", action="store_true", help="show a progress bar")


def add_seed(command: ArgumentParser) -> None:
    command.add_argument("--seed", type=whole_number(0), default=0, help="default: %(default)s")


def add_cluster_count(command: ArgumentParser, default: str | None) -> None:
    about = "the number of clusters, or auto; " + (f"default: {default}; " if default else "")
    about += "--method auto needs none, and hdbscan and dbscan take none"
    command.add_argument("-k", type=_count_or_auto, default=default, help=about)


def add_threshold(command: ArgumentParser) -> None:
    about = "auto (the default), critical or a number"
    command.add_argument("--threshold", type=_number_or_word, default="auto", help=about)


def add_reading(command: ArgumentParser) -> OptionGroup:
    group = command.add_argument_group("reading tables; by default all of this is detected")
    group.add_argument("--id-column", metavar="NAME", help="the column that names the rows")
    group.add_argument("--encoding", metavar="NAME", help="such as utf-8, cp1250 or cp1251")
    group.add_argument("--delimiter", metavar="CHARACTER", help="or tab, or space")
    group.add_argument("--decimal", metavar="MARK", help="a point or a comma")
    group.add_argument("--sheet", metavar="NAME", help="or its number, from 1")
    group.add_argument("--header-row", type=whole_number(0), metavar="ROW", help="from 1; 0 if there is none")
    group.add_argument(
        "--skip-rows", type=whole_number(1), nargs="+", metavar="ROW", help="such as units or totals"
    )
    return group


def add_scaling(command: ArgumentParser, default_metric: str | None = None) -> None:
    about = "keep the columns' units; by default each is scaled to variance 1"
    command.add_argument(
        "--no-standardize", "--no-standardise", dest="standardize", action="store_false", help=about
    )
    command.add_argument(
        "--metric", default=default_metric, help="default: euclidean; gower also takes text and gaps"
    )


def add_fitting(command: ArgumentParser, methods: Collection[str]) -> None:
    add_choice(command, "--method", methods)
    add_verbose(command)
    command.add_argument("--save-model", type=Path, metavar="FILE", help="also write it, for gputax predict")


def add_clustering(command: ArgumentParser) -> OptionGroup:
    """The options of `cluster` and `report`. Returns the group of those for trees."""
    add_fitting(command, METHODS)
    add_seed(command)
    add_scaling(command)
    _add_density(command)
    trees = command.add_argument_group("trees")
    trees.add_argument("--beta", type=float, help="of flexible linkage; default: -0.25")
    trees.add_argument(
        "--coefficients", type=float, nargs=4, metavar=("AP", "AQ", "B", "G"), help="of lance-williams"
    )
    add_optional_choice(trees, "--linkage", LINKAGE_METHODS, "of combined; default: ward")
    trees.add_argument(
        "--representatives", type=whole_number(2), metavar="N", help="of combined; default: 1000"
    )
    return trees


def _add_density(command: ArgumentParser) -> None:
    group = command.add_argument_group("clusters of any shape")
    group.add_argument("--min-cluster-size", type=whole_number(2), metavar="N", help="of hdbscan; default: 5")
    about = "the rows that make a dense neighbourhood; default: the least size (hdbscan), 5 (dbscan), 6 (mst)"
    group.add_argument("--min-samples", type=whole_number(1), metavar="N", help=about)
    add_optional_choice(group, "--selection", ("eom", "leaf"), "of hdbscan; default: eom; leaf finds more")
    about = "of hdbscan, which otherwise finds none or at least two"
    group.add_argument("--allow-single-cluster", action="store_true", default=None, help=about)
    about = "the radius of dbscan's neighbourhoods, after standardising; default: 0.5"
    group.add_argument("--eps", type=float, metavar="R", help=about)
    about = "the nearest rows that spectral links each to; default: 15"
    group.add_argument("--neighbors", "--neighbours", type=whole_number(1), metavar="N", help=about)


def add_correlation(command: ArgumentParser) -> None:
    add_choice(command, "--method", ("pearson", "spearman", "kendall"))
    command.add_argument("--alpha", type=float, default=0.05, help="default: %(default)s")
    command.add_argument(
        "--response", action="append", default=[], metavar="NAME", help="a column to leave out"
    )


def add_images(command: ArgumentParser) -> None:
    group = command.add_argument_group("images")
    group.add_argument("--mask", type=Path, metavar="IMAGE", help="pixels that are black in it are left out")
    about = "0, -1 or none, if the file does not say"
    group.add_argument("--channel-axis", type=_axis, default="auto", metavar="AXIS", help=about)
    group.add_argument("--boundaries", action="store_true", help="also write the image with outlines")
    group.add_argument("--quantized", action="store_true", help="also write the centres at the image's depth")
    add_optional_choice(group, "--memberships", ("tif", "npy"), "also write them, in this format")
    group.add_argument("--table", action="store_true", help="also write segments.csv")


def flag_for(option: str) -> str:
    """As the user types it: "save_model" is --save-model."""
    return "--" + option.replace("_", "-")


def drop_unset(**options: Any) -> dict[str, Any]:
    """The options that are not None, so that the others keep the library's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def check_fitting_options(arguments: Namespace, methods_by_option: Mapping[str, Collection[str]]) -> None:
    """Refuses options that do not go together. Those in `methods_by_option` suit only some methods."""
    for option, methods in methods_by_option.items():
        if getattr(arguments, option, None) is not None and arguments.method not in methods:
            raise ValueError(
                f"{flag_for(option)} is not for --method {arguments.method}, only for {', '.join(methods)}."
            )
    if arguments.save_model and getattr(arguments, "transpose", False):
        raise ValueError("A model of columns cannot take new rows, so --save-model is not for --transpose.")

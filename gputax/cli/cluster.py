"""`gputax cluster`"""

from argparse import Namespace
from collections.abc import Collection
from typing import Any

import numpy as np

import gputax
from gputax.cli.tables import check_options, given, objects, opened
from gputax.hierarchy.trees import by_first_appearance
from gputax.io.writing import write_rows
from gputax.methods import LINKAGES, METHODS, PARTITIONS, TREES, partitioner

_ONLY_FOR: dict[str, Collection[str]] = {
    "metric": ("kmedoids", *TREES),
    "newick": TREES,
    "beta": ("flexible", "combined"),
    "coefficients": ("lance-williams",),
    "linkage": ("combined",),
    "representatives": ("combined",),
}


def run(arguments: Namespace) -> None:
    check_options(arguments, _ONLY_FOR)
    if arguments.method == "lance-williams" and not arguments.coefficients:
        raise ValueError("--method lance-williams needs --coefficients.")
    what = "columns" if arguments.transpose else "rows"
    with opened(arguments, arguments.newick) as (read, drafts):
        table, data = objects(read, arguments)
        if arguments.k != "auto" and arguments.k > len(data):
            raise ValueError(f"-k {arguments.k} is more than the {len(data)} {what} of {arguments.file}.")
        if arguments.k == "auto" and arguments.method != "dendrite":
            arguments.k = _chosen_k(arguments, data)
        model = _estimator(arguments, data.shape).fit(data)
        labels, name = by_first_appearance(model.labels_), table.id_header
        write_rows(
            drafts[0],
            ["id" if name == "cluster" else name, "cluster"],
            zip(table.ids, labels.tolist(), strict=True),
        )
        if arguments.newick:
            drafts[1].write_text(gputax.hierarchy.to_newick(model.linkage_matrix_, table.ids) + "\n", "utf-8")
    counts = np.bincount(labels)
    sizes = ", ".join(map(str, counts[:20])) + "..." * (len(counts) > 20)
    how = f"{arguments.method} on {model.backend_}"
    print(f"{len(labels):,} {what} in {len(counts):,} clusters of {sizes} ({how})")


def _chosen_k(arguments: Namespace, data: Any) -> int:
    estimator = _estimator(Namespace(**vars(arguments) | {"k": 1}), data.shape)
    if arguments.method in PARTITIONS:
        estimator.set_params(n_init=1)
    choice = gputax.validity.choose_k(data, estimator, random_state=arguments.seed, backend=arguments.backend)
    print(choice.reason)
    return choice.best_k


def _estimator(arguments: Namespace, shape: tuple[int, int]) -> Any:
    method, options = arguments.method, {"verbose": arguments.verbose, "backend": arguments.backend}
    if method not in TREES:
        options["random_state"] = arguments.seed
    if method in PARTITIONS:
        return partitioner(method, arguments.k, shape, **options)
    if method == "kmedoids" and shape[0] <= 1000:
        options["n_init"] = 10
    linkage = method if method in LINKAGES else arguments.coefficients or arguments.linkage
    options |= given(
        linkage=linkage,
        metric=arguments.metric,
        beta=arguments.beta,
        n_representatives=arguments.representatives,
    )
    return getattr(gputax, METHODS[method])(arguments.k, **options)

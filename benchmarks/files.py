"""Reading tables."""

import tempfile
from functools import cache
from pathlib import Path

import pandas as pd

import gputax
from benchmarks.harness import Job, Peer, blobs


@cache
def _folder():
    return tempfile.TemporaryDirectory()


def scratch(name):
    return Path(_folder().name, name)


def reading(name, named=False, **dialect):
    def written():
        frame = pd.DataFrame(blobs(10**6, 20, 8, "f8").round(4)).add_prefix("c")
        if named:
            frame.index = [f"Łódź {row}" for row in range(len(frame))]
        frame.to_csv(path := scratch("table.csv"), index=named, **dialect)
        return path

    def theirs(path):
        return pd.read_csv(path, index_col=0 if named else None, **dialect).to_numpy()

    peers = [Peer("pandas", theirs, 0.5, "pandas, told the dialect")]
    return Job(
        f"read_table, 1,000,000 x 20, {name}", written, lambda path: gputax.read_table(path).values, peers
    )


JOBS = [reading("plain"), reading("Polish Excel", True, sep=";", decimal=",", encoding="cp1250")]

"""Runs every example of the manual in an empty folder: Python blocks, and shell lines that call gputax."""

import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def commands(page):
    if page.suffix == ".py":
        yield [page]
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", page.read_text("utf-8"), re.S):
        if language == "python":
            yield ["-c", block]
        else:
            yield from (
                ["-m", *shlex.split(line)] for line in block.splitlines() if line.startswith("gputax ")
            )


def failures(page):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "examples", Path(folder, "examples"))
        runs = [
            subprocess.run([sys.executable, *each], cwd=folder, capture_output=True, text=True)
            for each in commands(page)
        ]
    print(f"{page.name}: {len(runs)} examples")
    return [f"{page.name}: {run.args[1:]}\n{run.stderr}" for run in runs if run.returncode]


with ThreadPoolExecutor(2) as threads:
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    sys.exit("\n".join(text for found in threads.map(failures, pages) for text in found) or None)

"""One line on standard error for each mistake or warning."""

import sys
from pathlib import Path

from gputax.checks import NoGpuError

MISTAKES = (ValueError, OSError, MemoryError, NoGpuError)


def say(kind: str, message: object) -> None:
    print(f"gputax: {kind}: {' '.join(str(message).split()) or 'out of memory.'}", file=sys.stderr)


def complain(error: Exception, path: Path | None = None) -> None:
    text = (
        f"{error.filename}: {error.strerror}."
        if isinstance(error, OSError) and error.filename
        else str(error)
    )
    say("error", text if path is None or str(path) in text else f"{path}: {text}")

"""`gputax segment`"""

from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gputax.image import files, segment
from gputax.io.output import staged
from gputax.saving.archive import write


def run(arguments: Namespace) -> None:
    if arguments.k > files.MOST_LABELS:
        raise ValueError(f"-k can be at most {files.MOST_LABELS:,}, which is what a label image holds.")
    if arguments.save_model and len(arguments.images) > 1:
        raise ValueError("--save-model takes one image.")
    options = {"random_state": arguments.seed, "verbose": arguments.verbose, "backend": arguments.backend}

    def labelled(image: Any) -> tuple[Any, Any]:
        found = segment(image, arguments.k, arguments.method, **options)
        if arguments.save_model:
            with staged([arguments.save_model], arguments.images) as (draft,):
                write(found.model, draft)
        return found.model, found.labels

    _write_all(arguments.images, arguments.output, labelled)


def predict(model: Any, arguments: Namespace) -> None:
    _write_all(arguments.files, arguments.output, lambda image: (model, model.predict(image)))


def _write_all(images: list[Path], folder: Path, labelled: Callable[[Any], tuple[Any, Any]]) -> None:
    stem, count = Counter(path.stem.casefold() for path in images).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} images are named {stem!r}, so their outputs would overwrite each other.")
    targets = [folder / f"{path.stem}.{kind}.png" for path in images for kind in ("labels", "preview")]
    reports = []
    with staged(targets, images) as drafts:
        for path, labels, preview in zip(images, drafts[::2], drafts[1::2], strict=True):
            model, found = labelled(files.read_image(path))
            files.write_labels(labels, found, len(model.centers_))
            files.write_preview(preview, found, model.colors_)
            reports.append(f"{len(model.centers_)} segments ({model.method} on {model.backend_})")
    for labels, preview, report in zip(targets[::2], targets[1::2], reports, strict=True):
        print(f"{labels}, {preview.name}: {report}")

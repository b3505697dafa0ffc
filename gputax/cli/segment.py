"""`gputax segment`"""

from argparse import Namespace
from collections import Counter

from gputax.image import files, segment
from gputax.io.output import staged


def run(arguments: Namespace) -> None:
    if arguments.k > files.MOST_LABELS:
        raise ValueError(f"-k can be at most {files.MOST_LABELS:,}, which is what a label image holds.")
    stem, count = Counter(path.stem.casefold() for path in arguments.images).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{count} images are named {stem!r}, so their outputs would overwrite each other.")
    targets = [
        arguments.output / f"{path.stem}.{kind}.png"
        for path in arguments.images
        for kind in ("labels", "preview")
    ]
    options = {"random_state": arguments.seed, "verbose": arguments.verbose, "backend": arguments.backend}
    reports = []
    with staged(targets, arguments.images) as drafts:
        for path, labels, preview in zip(arguments.images, drafts[::2], drafts[1::2], strict=True):
            found = segment(files.read_image(path), arguments.k, arguments.method, **options)
            files.write_labels(labels, found.labels, len(found.centers))
            files.write_preview(preview, found.labels, found.model.colors_)
            reports.append(f"{len(found.centers)} segments ({arguments.method} on {found.model.backend_})")
    for labels, preview, report in zip(targets[::2], targets[1::2], reports, strict=True):
        print(f"{labels}, {preview.name}: {report}")

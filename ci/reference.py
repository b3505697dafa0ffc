"""Writes docs/reference.md from the docstrings. With --check, it fails if that is out of date."""

import inspect
import re
import sys
import textwrap
from pathlib import Path

import gputax

PAGE = Path(__file__).resolve().parents[1] / "docs/reference.md"


def signature(thing):
    parameters = [
        each.replace(annotation=each.empty) for each in inspect.signature(thing).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def entry(name, thing):
    if not thing.__doc__ or thing.__doc__.startswith(f"{thing.__name__}("):
        return ""
    text = re.sub(r"\n-{4,}\n", ":\n", inspect.cleandoc(thing.__doc__))
    is_record = inspect.isclass(thing) and not hasattr(thing, "fit")
    head = "" if is_record else textwrap.fill(name + signature(thing), 110, subsequent_indent="    ") + "\n\n"
    if inspect.isclass(thing):
        ours = {key for kind in thing.__mro__ if kind.__module__.startswith("gputax") for key in vars(kind)}
        methods = sorted(key for key in ours if key[0] != "_" and callable(getattr(thing, key, None)))
        text += f"\n\nMethods: {', '.join(each for each in methods if not each.startswith('set_'))}" * bool(
            methods
        )
    return f"### {name}\n\n```text\n{head}{text}\n```\n\n"


def section(module):
    things = {name: getattr(module, name) for name in sorted(module.__all__)}
    return f"## {module.__name__}\n\n" + "".join(
        entry(name, thing) for name, thing in things.items() if callable(thing)
    )


modules = [gputax, *(getattr(gputax, name) for name in gputax._MODULES)]
page = (
    "# Reference\n\n`ci/reference.py` writes this page from the docstrings.\n\n"
    + "".join(map(section, modules))[:-1]
)
if "--check" not in sys.argv:
    PAGE.write_text(page, "utf-8")
elif PAGE.read_text("utf-8") != page:
    sys.exit("docs/reference.md is out of date. Run python ci/reference.py.")

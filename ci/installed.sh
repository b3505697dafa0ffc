#!/usr/bin/env bash
# Installs a wheel and a git URL outside the checkout, and runs the manual from a read-only folder.
# The dependencies are those of the current Python.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cd "$work"
python -m pip install -q --no-deps --target from-git "git+file://$root"
mkdir source && cp -r "$root"/{gputax,pyproject.toml,README.md} source
python -m pip wheel -q --no-deps ./source
python -m pip install -q --no-deps --target from-wheel gputax-*.whl
chmod -R a-w from-git from-wheel

for place in from-git from-wheel; do
    PYTHONPATH="$work/$place" python -c "
import gputax
from gputax.backend.cuda import programs
assert '$place' in gputax.__file__ and 'KERNEL' in programs._text('narrow')"
    PYTHONPATH="$work/$place" python -m gputax info
done
PYTHONPATH="$work/from-wheel" python "$root/ci/manual.py"

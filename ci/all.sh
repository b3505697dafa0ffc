#!/usr/bin/env bash
# Runs the README's commands in a fresh venv, then the linters and the kernel checks.
set -euo pipefail
cd "$(dirname "$0")/.."
export CI=true

from_readme() {
    local command
    command=$(grep -m1 "^python3 -m venv .*$1" README.md)
    echo "+ $command"
    bash -c "$command"
}

python3 -m venv --clear .venv
from_readme pytest
from_readme "gputax report"

.venv/bin/pip install -q -e ".[dev]"
export PATH="$PWD/.venv/bin:$PATH"
ruff check .
ruff format --check .
mypy
lint-imports
pytest -q -n auto --wide-vectors -k "compiled and not estimators"
for example in examples/*.py; do python "$example"; done
python ci/compile_kernels.py

#!/usr/bin/env bash
# Runs the README's commands in a fresh venv, then the slow tests, the linters, the manual and the kernel checks.
set -euo pipefail
cd "$(dirname "$0")/.."
export CI=true

from_readme() {
    local command
    command=$(grep -m1 "^python3 -m venv .*$1" README.md)
    echo "+ $command"
    bash -c "$command"
}

if ! command -v chromium >/dev/null && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
    { apt-get update && apt-get install -y --no-install-recommends chromium; } >/dev/null ||
        echo "Chromium did not install, so the browser test is skipped."
fi
python3 -m venv --clear .venv
rm -rf build/recorded
PYTEST_ADDOPTS="--record=build/recorded" from_readme pytest
.venv/bin/pytest -q -n auto --dist worksteal -m slow --record=build/recorded
from_readme "gputax report"

.venv/bin/pip install -q -e ".[dev,replay]" torch==2.13.0
export PATH="$PWD/.venv/bin:$PATH"
# This uses one core, as the linters do.
python -m tests.emulator --record build/recorded check --backend cupy &
emulated_check=$!
ruff check .
ruff format --check .
mypy
lint-imports
python ci/statements.py
python ci/reference.py --check
python ci/docstrings.py
wait $emulated_check
pytest -q -n auto -m "" --wide-vectors -k "torch or (compiled and not estimators and not streaming)"
python ci/replay.py build/recorded
python ci/peer_tests.py
ci/oldest_numba.sh
ci/installed.sh
python ci/compile_kernels.py

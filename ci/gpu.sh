#!/usr/bin/env bash
# Proves the kernels on a real card. It needs ".[test,cuda12]" (or cuda13) and NVIDIA's compute-sanitizer.
# Usage: ci/gpu.sh [FOLDER OF FURTHER TESTS TO RUN WITH GPUTAX_BACKEND=cupy]
set -uo pipefail
cd "$(dirname "$0")/.."
export PYTEST_ADDOPTS='-m ""'  # the slow tests too
failed=()
step() {
    echo "+ $*"
    "$@" || failed+=("$*")
}

python -c "from gputax.backend.selection import load_cuda; print(*load_cuda().describe(), sep='\n')" || exit
step python -m gputax check --backend cupy
step python -m pytest -q -n 4
step python -m pytest -q -n 4 --small-card -k "cupy or device or card or stream"
step python -m pytest -q --big -k cupy
if [ $# -gt 0 ]; then step env GPUTAX_BACKEND=cupy python -m pytest -q -p no:cacheprovider "$1"; fi
for tool in memcheck racecheck; do
    step compute-sanitizer --tool $tool --error-exitcode 1 python -m pytest -q --every-kernel -k cupy \
        tests/test_{passes,card,distance,linkage,correlation,maps,similarity,validity,kmeans,density}.py
done
step python -m benchmarks GPU

printf 'Failed: %s\n' "${failed[@]:-nothing}"
[ ${#failed[@]} -eq 0 ]

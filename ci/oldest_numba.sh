#!/usr/bin/env bash
# Checks every CPU kernel with the oldest Numba that pyproject.toml allows. The other tests have the newest.
set -euo pipefail
cd "$(dirname "$0")/.."
oldest=$(sed -n 's/.*"numba>=\([0-9.]*\),.*/\1/p' pyproject.toml)
rm -rf build/oldest-numba
python -m pip install -q --target build/oldest-numba "numba==$oldest"
export PYTHONPATH=build/oldest-numba NUMBA_CACHE_DIR=build/oldest-numba/cache
python -c "import numba; print('Numba', numba.__version__); assert numba.__version__.startswith('$oldest')"
python -m pytest -q -n auto -m "" tests/test_selfcheck.py -k compiled

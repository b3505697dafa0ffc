#!/usr/bin/env bash
# Runs the tests with the lowest version of each dependency that pyproject.toml allows.
set -euo pipefail
cd "$(dirname "$0")/.."
pins=$(python3 -c "
import tomllib
project = tomllib.load(open('pyproject.toml', 'rb'))['project']
print(*(each.split(',')[0].replace('>=', '==') for each in project['dependencies'] + project['optional-dependencies']['dask']))")
python3 -m venv --clear build/lowest
set -f
build/lowest/bin/pip install -q $pins -e ".[test]"
build/lowest/bin/pytest -q -n auto -m "" -W ignore::DeprecationWarning "$@"

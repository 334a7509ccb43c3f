# streamart/jit extends numba's compiler, so pyproject.toml has an upper bound on numba. This runs
# the tests on the newest release, to show whether the bound can be raised.
name: Newest numba

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    container: python:3.14-bookworm
    steps:
      - uses: actions/checkout@v7
      - run: make .venv/.dev-installed
      - run: .venv/bin/python -m pip install --upgrade numba llvmlite
      - run: make test

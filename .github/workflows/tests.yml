name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, windows-latest]
        include:
          - python: "3.13"
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install ".[test]"
      - run: python -m keyrng check
      # The simulated GPU is built with Linux's tools.
      - run: pytest -n auto --dist worksteal ${{ runner.os != 'Linux' && '--ignore tests/backends/cuda' || '' }}

  windows-without-a-compiler:
    runs-on: windows-latest
    timeout-minutes: 15
    env:
      CXX: no-such-compiler
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install .
      - run: python examples/quickstart.py

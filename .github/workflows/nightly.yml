# Shows what JAX's next release will move, before it is out. A feature that steps aside warns, and
# the tests take warnings for errors.
name: JAX nightly

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    env:
      # The repository variable that names the index of JAX's nightly wheels. Without it, the job
      # tests JAX's main branch on the released jaxlib.
      NIGHTLY_INDEX: ${{ vars.JAX_NIGHTLY_INDEX }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: pip install ".[test]"
      - if: env.NIGHTLY_INDEX != ''
        run: pip install --upgrade --pre --no-deps --index-url "$NIGHTLY_INDEX" jax jaxlib
      - if: env.NIGHTLY_INDEX == ''
        run: pip install --upgrade "jax @ git+https://github.com/jax-ml/jax"
      - run: python -m keyrng
      - run: python -m keyrng check
      - run: pytest -n auto --dist worksteal -m "not gpu"

# The same checks as .ci/run, spread over parallel jobs.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    # A login shell has the micromamba environment on its PATH.
    shell: bash -leo pipefail {0}

jobs:
  check:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Lint, types, docs, deployment
            run: npm run lint && npm run typecheck && npm run check:docs && bash .ci/check-deployment
          - { name: Package, run: npm run check:package }
          - { name: Tests, run: npm test }
          - { name: Slow tests, run: npm run test:slow }
          - { name: Browser tests, run: npm run test:browser }
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: ci
          create-args: nodejs=26 temporalio-cli docker-compose actionlint shellcheck
          condarc: "channels: [conda-forge]"
          cache-environment: true
      - run: npm ci --no-audit --no-fund
      - run: ${{ matrix.run }}

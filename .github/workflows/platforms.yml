# The tests that each system can run. `.ci/run` is the whole check, and needs Linux.
name: Platforms

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    name: ${{ matrix.os }}, Node ${{ matrix.node }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        node: [20, 24]
    defaults:
      run:
        shell: bash
    steps:
      - name: Keep the repository's line endings
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: ${{ matrix.node }}
      - id: install
        run: npm ci

      # Each step runs even if the one before it failed, so that one run shows everything.
      - name: The self-test
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: npx vitest run --project core self-test
      - name: The demo
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: npm start
      - name: The tests
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        # On macOS, one test's orphans could be presumed to be another's.
        run: npm test -- ${{ runner.os == 'macOS' && '--no-file-parallelism' || '' }}

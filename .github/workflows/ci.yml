name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: "17"
      - uses: actions/setup-go@v5
        with:
          go-version: stable
          cache-dependency-path: producers/go/go.sum
      - uses: actions/setup-node@v4
        with:
          node-version: "20"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The public sample files are not in the repository. SAMPLES_URL may name a .tar.gz of them.
      - name: Fetch the sample files, or skip their tests
        env:
          ADDRESS: ${{ vars.SAMPLES_URL }}
        run: |
          if [ -z "$ADDRESS" ]; then
            echo "::notice::SAMPLES_URL is not set, so the tests that read the public sample files are skipped."
            echo "TALLYSTICK_SAMPLES=none" >> "$GITHUB_ENV"
            exit 0
          fi
          set -o pipefail
          mkdir "$RUNNER_TEMP/samples"
          curl --fail --silent --show-error --location "$ADDRESS" | tar -xz -C "$RUNNER_TEMP/samples"
          echo "TALLYSTICK_SAMPLES=$RUNNER_TEMP/samples" >> "$GITHUB_ENV"
      - run: bash .ci/run

# Runs a network plugin's tests under dnstrace, and fails if a DNS query or a kubelet probe is lost meanwhile.
# Copy it to .github/workflows, put your own tests in place of `make e2e`, and set the repository's variable
# DNSTRACE_REPOSITORY to OWNER/NAME of dnstrace's source.
name: Tests under dnstrace

on: [push, pull_request]

permissions:
  contents: read

jobs:
  e2e:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.DNSTRACE_REPOSITORY }}
          path: .dnstrace
      - name: Install dnstrace
        working-directory: .dnstrace
        run: |
          tools/install-deps
          cmake -B build -DDNSTRACE_TESTS=OFF
          cmake --build build --parallel "$(nproc)"
          sudo cmake --install build

      # Bring the cluster up here, as with kind: DNS is bound to fail while it starts.

      # --not-netns leaves out the runner's own queries. Remove it if the runner itself is a node, as with k3s: it would hide
      # the kubelet's probes too. Add --ignore CAUSE for a failure that a test means to cause. The tests run as root.
      - name: Test
        run: >-
          sudo -E env "PATH=$PATH" dnstrace trace --fail --not-netns /proc/1/ns/net -w trace.gz -- make e2e
      - name: Report
        if: failure()
        run: dnstrace report trace.gz -o html --output-file dnstrace.html
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: dnstrace
          path: dnstrace.html

name: Kernels

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    # Runners and Debian get new kernels whether or not the code changes.
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  host:
    name: ${{ matrix.runner }}'s own kernel
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Install the running kernel's other modules
        run: |
          sudo apt-get update
          sudo apt-get install -y "linux-modules-extra-$(uname -r)"
      - run: tools/test --unit --host --attach fentry --attach kprobe
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.runner }}
          path: build/test-results

  vm:
    name: ${{ matrix.name }} in a VM
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: debian-5.10, options: --kernel 5.10 --card e1000e}
          - {name: debian-6.1, options: --kernel 6.1 --attach kprobe --card virtio-net}
          - {name: debian-6.12, options: --kernel 6.12}
          - {name: debian-newest, options: --kernel newest --card vmxnet3}
          - {name: debian-arm64, options: --arm64}
          - {name: packages, options: --packages}
    runs-on: ubuntu-24.04
    # Debian's kernels come from the mirror that this image's apt knows.
    container: debian:12
    timeout-minutes: 90
    steps:
      - run: apt-get update && apt-get install -y git
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "*"
      - run: tools/test ${{ matrix.options }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.name }}
          path: build/test-results

#!/usr/bin/env bash
# Everything that needs a GPU, in about fifteen minutes on 16 cores. Build first, and put python/ on Python's path.
# $1 is the python/ directory of another built commit, which the kernels' times are compared with.
set -uo pipefail
cd "$(dirname "$0")/.."
export KERNLET_DEVICE=cuda KERNLET_CHECK=unverified-fixes
jobs=$(nproc) status=0 baseline=$(mktemp)
trap 'rm -f "$baseline"' EXIT

python3 -m pytest -q -n "$jobs" || status=1
python3 tests/upstream/run.py --jobs "$jobs" || status=1
KERNLET_FUZZ=0:100 python3 -m pytest -q -n "$jobs" tests/fuzz/test_fuzz_{asm_operands,coarsening,blocks,tiles}.py || status=1
# Each process reserves several GiB for the stacks of recursive kernels.
PYTHONPATH=tests:${PYTHONPATH:-} python3 -m oracle 40157 43978 80657 119246 132774 0:1000 --jobs 6 || status=1
KERNLET_CHECK= PYTHONPATH=$1 python3 bench/run.py kernels numbers --no-peers --json "$baseline" || status=1
python3 bench/run.py kernels numbers --baseline "$baseline" || status=1
python3 bench/run.py bounds launch expressions array/ tiles gradients operators || status=1
exit $status

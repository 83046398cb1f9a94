#!/usr/bin/env bash
# Runs the Python tests on the GPU under compute-sanitizer: one instance per file, as one stalls on many processes.
set -euo pipefail
cd "$(dirname "$0")/.."
export KERNLET_DEVICE=cuda

# The sanitizer initialises the driver in every process, and makes a launch wait for other streams. One test faults a
# kernel on purpose, and the endurance tests would measure the sanitizer's memory.
excluded="without_a_gpu or changed_after_import or needs_no_device or does_not_wait_for_a_released_stream"
excluded+=" or device_fault_wakes or resource_usage_does_not_grow"

# Backtraces would keep Python's frames alive. Tests of errors make driver calls fail on purpose.
find tests -name 'test_*.py' -exec ls -S {} + | xargs -P "$(nproc)" -n 1 \
    compute-sanitizer --target-processes all --show-backtrace no --report-api-errors no --error-exitcode 1 \
    --require-cuda-init no python -m pytest -q -p no:cacheprovider -k "not ($excluded)"

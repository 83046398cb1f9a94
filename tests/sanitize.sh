#!/usr/bin/env bash
# Runs the C tests under each sanitizer, then pytest with this script's arguments under AddressSanitizer and
# UndefinedBehaviorSanitizer. Those two also instrument the code that Kernlet generates for the CPU.
set -euo pipefail
cd "$(dirname "$0")/.."
export KERNLET_DEVICE=cpu
memory_flags="-fsanitize=address,undefined -fno-sanitize-recover=all"

run_c_tests() {
    local build_directory=$1 flags=$2
    shift 2
    cmake -S . -B "$build_directory" -G Ninja -DCMAKE_C_FLAGS="${CFLAGS:--O1} -g $flags" "$@" >/dev/null
    cmake --build "$build_directory" --target all c_tests -- --quiet
    # ThreadSanitizer cannot map its shadow memory under the high-entropy ASLR of recent Linux kernels.
    setarch -R ctest --test-dir "$build_directory" --parallel "$(nproc)" --output-on-failure
}

export ASAN_OPTIONS=allocator_may_return_null=1 TSAN_OPTIONS=allocator_may_return_null=1:die_after_fork=0
run_c_tests build/threads -fsanitize=thread

# The package is copied, so that the extension in python/ is not overwritten.
work_directory=$PWD/build/memory
mkdir -p "$work_directory/python" "$work_directory/bin"
tar -C python --exclude='*.so' --exclude=_build_worker -c kernlet | tar -C "$work_directory/python" -x
run_c_tests "$work_directory" "$memory_flags" -DPython_EXECUTABLE="$(command -v python)" \
    -DKERNLET_PACKAGE="$work_directory/python/kernlet"

printf '#!/bin/sh\nLD_PRELOAD= exec "%s" "$@" %s\n' "$(command -v cc)" "$memory_flags" >"$work_directory/bin/cc"
chmod +x "$work_directory/bin/cc"
# CPython does not free everything at exit. NVRTC throws C++ exceptions, so libstdc++ is preloaded with the sanitizer.
ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH=$work_directory/python KERNLET_CHECK= \
    LD_PRELOAD="$(cc -print-file-name=libasan.so) $(cc -print-file-name=libstdc++.so.6)" \
    PATH=$work_directory/bin:$PATH python -m pytest -q --capture=sys "$@"

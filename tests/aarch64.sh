#!/usr/bin/env bash
# Runs tests on the aarch64 wheel for CPython 3.11 in dist/, under qemu-user, with glibc 2.28. The arguments are
# pytest's, and default to a sample. A test cannot start another Python, since the kernel could not execute that.
set -euo pipefail
cd "$(dirname "$0")/.."
source cmake/conda_environment.sh
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT

create_compiler aarch64
create_environment qemu qemu-execve-aarch64
create_environment python-3.11-aarch64 --platform linux-aarch64 python=3.11
python -m pip install --quiet --disable-pip-version-check --no-warn-conflicts --target "$work_directory/packages" \
    --only-binary :all: --python-version 3.11 --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    "$(echo dist/kernlet-*-cp311-cp311-*aarch64*.whl)[test]"

# Kernels are compiled at full speed by the cross-compiler, which has no -march=native.
printf '#!/usr/bin/env bash\nexec %q "${@/-march=native/-march=armv8-a}"\n' "$compiler" >"$work_directory/cc"
chmod +x "$work_directory/cc"

[ $# != 0 ] || set -- tests/cpu/test_vectorisation.py tests/runtime/test_graph.py
PATH=$work_directory:$PATH PYTHONPATH=$work_directory/packages KERNLET_DEVICE=cpu KERNLET_CHECK= \
    "$environments/qemu/bin/qemu-execve-aarch64" -L "$("$compiler" -print-sysroot)" \
    "$environments/python-3.11-aarch64/bin/python" -m pytest -q -p no:cacheprovider "$@"

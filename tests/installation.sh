#!/usr/bin/env bash
# Installs this CPython's wheel in dist/, and a repository of the sdist's files, each into a clean environment.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
unset PYTHONPATH
export KERNLET_CACHE_DIR=$work_directory/cache
cd "$work_directory"

install_package() {
    python -m venv --clear --without-pip "new env"
    python -m pip --python "new env" install --quiet --disable-pip-version-check "$1"
}

abi=$(python -c 'import sysconfig; print("cp" + sysconfig.get_config_var("SOABI").split("-")[1])')
wheel=$(ls "$root"/dist/kernlet-*-"$abi-manylinux_2_28_$(uname -m)".whl)
sdist=$(ls -t "$root"/dist/kernlet-*.tar.gz | head -1)
git init --quiet repository
tar -xf "$sdist" -C repository --strip-components=1
git -C repository add .
git -C repository -c user.name=test -c user.email=test commit --quiet --message "The sdist"

export SKBUILD_CMAKE_BUILD_TYPE=Debug # Builds faster. The wheel already covers the optimised build.
for source in "git+file://$work_directory/repository" "$wheel"; do
    install_package "$source"
    "new env/bin/kernlet" doctor
    "new env/bin/python" "$root/examples/mandelbrot.py"
done

# Numba is not installed here, so the import hook provides the whole `numba` package.
sed 's/^from kernlet import cuda/from numba import cuda/' "$root/examples/mandelbrot.py" >unchanged.py
KERNLET_DEVICE=cpu "new env/bin/kernlet" run unchanged.py

# Each extra installs its own NVRTC version, which takes precedence over a system toolkit's.
for major in 12 13; do
    install_package "$wheel[cu$major]"
    "new env/bin/python" - <<END
from kernlet import cuda

def double(a):
    a[cuda.grid(1)] *= 2

ptx, _ = cuda.compile_ptx(double, "void(float32[:])", cc=(8, 0))
assert "release $major." in ptx, ptx
END
done
echo "the installed package passed"

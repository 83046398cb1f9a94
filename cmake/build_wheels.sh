#!/usr/bin/env bash
# Builds manylinux_2_28 wheels from the sdist in dist/: build_wheels.sh "x86_64 aarch64" "3.11 3.14t"
#
# Each is built by this machine's CPython of that version. Its headers, and NumPy's, serve both architectures, which
# have the same byte order and the same sizes of types.
set -euo pipefail
cd "$(dirname "$0")/.."
source cmake/conda_environment.sh
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
tar -xf dist/kernlet-*.tar.gz -C "$work_directory" --strip-components=1
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# All the builds share these, so that they can share the object files that do not include Python.h.
python -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], sep="\n")' |
    grep -v '^numpy' |
    python -m pip install -q --no-warn-conflicts --target "$work_directory/requirements" -r /dev/stdin

# Moves the wheel $1 to dist/, for the architecture $2, if auditwheel finds that it needs no glibc after 2.28.
publish_wheel() {
    local directory
    directory=$(mktemp -d -p "$work_directory")
    wheel unpack --dest "$directory" "$1" >/dev/null
    rm "$1"
    patchelf --remove-rpath "$directory"/*/kernlet/{_core*.so,_build_worker} # conda's gcc adds its own directory.
    wheel pack --dest-dir "$directory" "$directory"/*/ >/dev/null
    auditwheel repair --wheel-dir "$directory/repaired" "$directory"/*.whl 2>"$directory/log" ||
        cat "$directory/log" >&2
    local name
    name=$(ls "$directory/repaired" | grep -E "manylinux_2_(1[0-9]|2[0-8])_$2") ||
        { echo "auditwheel does not accept $(basename "$1") as manylinux_2_28" >&2 && return 1; }
    mv "$directory/repaired/$name" dist
    wheel tags --remove --platform-tag "manylinux_2_28_$2" "dist/$name"
}

for version in $2; do
    package=python=$version
    [[ $version == *t ]] && package=python-freethreading=${version%t}
    create_environment "python-$version" "$package" pip
    python=$environments/python-$version/bin/python
    "$python" -m pip install --quiet 'numpy>=2'
    for architecture in $1; do
        create_compiler "$architecture"
        build_directory=$work_directory/build/$architecture
        rm -f "$build_directory/CMakeCache.txt" # It has the previous CPython's paths.
        CC=$compiler PYTHONPATH=$work_directory/requirements _PYTHON_HOST_PLATFORM=linux-$architecture \
            SETUPTOOLS_EXT_SUFFIX=.cpython-${version/./}-$architecture-linux-gnu.so \
            "$python" -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work_directory/wheels" \
            --config-settings build-dir="$build_directory" "$work_directory"
        publish_wheel "$work_directory"/wheels/*.whl "$architecture"
    done
done

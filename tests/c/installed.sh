#!/usr/bin/env bash
# Installs the C library from the build directory $1, and uses it as a C programmer would: by pkg-config and by CMake.
set -euo pipefail
shopt -s nullglob
root=$(cd "$(dirname "$0")/../.." && pwd)
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT
cmake --install "$1" --prefix "$work_directory/prefix" >/dev/null
library_directory=$(dirname "$(find "$work_directory/prefix" -name libkernlet.a)")
export KERNLET_CACHE_DIR=$work_directory/cache PKG_CONFIG_PATH=$library_directory/pkgconfig
export LD_LIBRARY_PATH=$library_directory${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
cd "$work_directory"

if { nm -D --defined-only "$library_directory/libkernlet.so"
    nm -g --defined-only "$library_directory/libkernlet.a"; } |
    awk 'NF == 3 && $3 !~ /^kl_/' | grep .; then
    echo "FAILED: the names above are exported" && exit 1
fi

cat >main.c <<'END'
#include <kernlet.h>
int main(void) { return kl_status_code(NULL) != KL_OK; }
END
cat >CMakeLists.txt <<END
cmake_minimum_required(VERSION 3.20)
project(user C)
find_package(kernlet REQUIRED)
add_executable(static main.c)
target_link_libraries(static kernlet::kernlet_static)
file(GLOB examples "$root/examples/c/*.c")
foreach(source main.c \${examples})
  get_filename_component(name \${source} NAME_WE)
  add_executable(\${name} \${source})
  target_link_libraries(\${name} kernlet::kernlet m)
endforeach()
END
cmake -S . -B build -DCMAKE_PREFIX_PATH="$work_directory/prefix" >/dev/null
cmake --build build --parallel >/dev/null
build/static
build/main
if command -v pkg-config >/dev/null; then
    cc -std=c11 -Wall -Wextra -pedantic -Werror main.c $(pkg-config --cflags --libs kernlet) -o by_pkg_config
    ./by_pkg_config
fi
for source in "$root"/examples/c/*.c; do
    name=$(basename "$source" .c)
    (cd "$root" && timeout 120 "$work_directory/build/$name")
    echo "example $name passed"
done
echo "the installed library passed"

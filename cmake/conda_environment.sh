# For `source`, in the repository's root. The environments stay in build/manylinux for later runs.
environments=$PWD/build/manylinux

# Creates the environment $1 from conda-forge, unless it exists. The other arguments are micromamba's.
create_environment() {
    local prefix=$environments/$1
    [ -e "$prefix/is-complete" ] && return
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "${@:2}" ||
        { echo "micromamba could not install from conda-forge: ${*:2}" >&2 && return 1; }
    touch "$prefix/is-complete"
}

# Sets `compiler` to a gcc that links against glibc 2.28 for the architecture $1.
create_compiler() {
    local platform=linux-${1/x86_64/64}
    create_environment "gcc-$1" "gcc_impl_$platform=14" "sysroot_$platform=2.28"
    compiler=$environments/gcc-$1/bin/$1-conda-linux-gnu-gcc
}

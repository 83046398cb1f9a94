"""The on-disk cache of compiled kernels: its location, keys, integrity and eviction, and its use across processes."""

import importlib.util
import os
import pickle
import random
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from kernlet import config, cuda
from kernlet.cli import cache as cache_command
from support.generated import get_seeds

MODULE = """
from kernlet import cuda

HELPER, STEP, TABLE = None, 1, None

@cuda.jit(cache=True)
def kernel(out):
    out[0] = HELPER(STEP) + TABLE[3]
"""


@pytest.fixture
def user_cache(tmp_path, monkeypatch):
    """The per-user cache directory, with no environment variable that overrides it."""
    monkeypatch.delenv("KERNLET_CACHE_DIR")
    monkeypatch.delenv("KERNLET_CHECK", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "kernlet"


def list_entries(directory):
    """The cache files under `directory` that hold a compiled kernel."""
    return sorted(path for path in directory.rglob("*.klc") if b"build " in path.read_bytes()[:64])


def launch_kernel(kernel):
    """Launches `kernel`, and returns its result and whether it was a cache hit."""
    out = np.zeros(1)
    kernel[1, 1](out)
    return out[0], bool(kernel.stats.cache_hits)


def make_constant_kernel(value, **options):
    @cuda.jit(**options)
    def kernel(out):
        out[0] = value

    return kernel


def load_kernel(path, helper=lambda x: x, step=1, table=None):
    spec = importlib.util.spec_from_file_location("cached_module", path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(path.read_text(), path, "exec"), vars(module))
    module.HELPER, module.STEP = cuda.jit(helper, device=True), step
    module.TABLE = np.zeros(4) if table is None else table
    return module.kernel


def test_entries_are_stored_in_a_private_user_directory(user_cache):
    assert launch_kernel(make_constant_kernel(1, cache=False)) == (1, False) and not user_cache.exists()
    assert make_constant_kernel(1, cache=False).stats.cache_path is None
    assert [launch_kernel(make_constant_kernel(value)) for value in (1, 2, 1)] == [(1, False), (2, False), (1, True)]
    assert make_constant_kernel(1).stats.cache_path == str(user_cache) and len(list_entries(user_cache)) == 2
    assert user_cache.stat().st_mode & 0o777 == 0o700


def test_stale_entries_are_never_used(user_cache, tmp_path):
    path = tmp_path / "módulo con espacios.py"
    path.write_text(MODULE)
    assert launch_kernel(load_kernel(path)) == (1, False)
    assert launch_kernel(load_kernel(path, helper=lambda x: -x)) == (-1, False)
    assert launch_kernel(load_kernel(path, step=5)) == (5, False)
    assert launch_kernel(load_kernel(path, table=np.arange(4.0))) == (4, False)
    files = {file: file.stat().st_mtime_ns for file in (tmp_path / "__pycache__").iterdir()}
    assert launch_kernel(load_kernel(path)) == (1, True)
    assert len(files) == 5 and files == {file: file.stat().st_mtime_ns for file in (tmp_path / "__pycache__").iterdir()}

    # Large and device arrays are passed at each launch, so new contents hit the cache and are still read.
    assert launch_kernel(load_kernel(path, table=np.full(1000, 2.0)))[0] == 3
    assert launch_kernel(load_kernel(path, table=np.full(1000, 7.0))) == (8, True)
    assert launch_kernel(load_kernel(path, table=cuda.to_device(np.full(4, 2.0))))[0] == 3
    assert launch_kernel(load_kernel(path, table=cuda.to_device(np.full(4, 8.0)))) == (9, True)

    path.write_text(MODULE.replace("+ TABLE[3]", "* 10"))
    assert launch_kernel(load_kernel(path)) == (10, False)
    assert len(list((tmp_path / "__pycache__").iterdir())) == 2


def test_recompile_sees_new_globals(user_cache, tmp_path):
    path = tmp_path / "module.py"
    path.write_text(MODULE)
    kernel = load_kernel(path)
    launch_kernel(kernel)
    kernel.py_func.__globals__["STEP"] = 3
    assert launch_kernel(kernel)[0] == 1
    kernel.recompile()
    assert launch_kernel(kernel)[0] == 3


def test_cache_dir_variable_overrides_every_location(user_cache, tmp_path, monkeypatch):
    monkeypatch.setenv("KERNLET_CACHE_DIR", str(tmp_path / "moved"))
    path = tmp_path / "module.py"
    path.write_text(MODULE)
    assert [launch_kernel(load_kernel(path)) for _ in range(2)] == [(1, False), (1, True)]
    assert load_kernel(path).stats.cache_path.startswith(str(tmp_path / "moved"))
    assert not (tmp_path / "__pycache__").exists() and not user_cache.exists()


def test_linked_files_and_their_headers_are_in_the_key(user_cache, tmp_path):
    source = '\ufeff#include "outer.h"\r\nextern "C" __device__ int value() { return VALUE * %d; }\r\n'
    (tmp_path / "outer.h").write_text('#include "inner.h"\n')

    def run_linked_kernel(factor, value):
        (tmp_path / "value.cu").write_text(source % factor)
        (tmp_path / "inner.h").write_text(f"#define VALUE {value}\n")
        external = cuda.declare_device("value", "int32()", link=tmp_path / "value.cu", abi="c")

        @cuda.jit
        def kernel(out):
            out[0] = external()

        return launch_kernel(kernel)

    assert [run_linked_kernel(1, 2), run_linked_kernel(1, 3), run_linked_kernel(2, 3), run_linked_kernel(1, 2)] == [
        (2, False),
        (3, False),
        (6, False),
        (2, True),
    ]


@pytest.mark.nvrtc
def test_two_compute_capabilities_share_a_cache_directory(user_cache):
    def function(out):
        out[0] = 1

    for cc in [(8, 0), (9, 0)] * 2:
        assert f".target sm_{cc[0]}0" in cuda.compile_ptx(function, "void(f4[:])", cc=cc)[0]
    assert len(list_entries(user_cache)) == 2


def generate_corruptions(rng, valid, other):
    yield from [b"", valid[:-1], valid + b"\0", other]
    for end in [24, 200, len(valid), len(valid)]:  # Corrupt the header, the key, or any byte.
        offset = rng.randrange(end)
        yield valid[:offset] + bytes([valid[offset] ^ 1 << rng.randrange(8)]) + valid[offset + 1 :]
        yield rng.choice(
            [valid[:offset], valid[:offset] + other[offset:], valid[:offset] + rng.randbytes(8) + valid[offset + 8 :]]
        )


@pytest.mark.parametrize("seed", get_seeds(1))
def test_corrupted_entries_are_recompiled_and_replaced(user_cache, seed):
    launch_kernel(make_constant_kernel(2))
    (other,) = list_entries(user_cache)
    launch_kernel(make_constant_kernel(1))
    (entry,) = set(list_entries(user_cache)) - {other}
    valid = entry.read_bytes()
    for corrupted in generate_corruptions(random.Random(seed), valid, other.read_bytes()):
        entry.write_bytes(corrupted)
        assert [launch_kernel(make_constant_kernel(1)) for _ in range(2)] == [(1, corrupted == valid), (1, True)]


def test_world_writable_directory_is_not_used(user_cache, capsys):
    launch_kernel(make_constant_kernel(1))
    user_cache.chmod(0o777)
    assert [launch_kernel(make_constant_kernel(1)), launch_kernel(make_constant_kernel(2))] == [
        (1, False),
        (2, False),
    ] and len(list_entries(user_cache)) == 1
    assert cache_command.main([]) == 1 and "no one else can write" in capsys.readouterr().err


def test_uncreatable_directory_only_disables_caching(user_cache):
    user_cache.parent.write_text("a file")
    assert launch_kernel(make_constant_kernel(1)) == (1, False)


def test_least_recently_used_entries_are_evicted_first(user_cache, monkeypatch, capsys):
    for value in range(3):
        launch_kernel(make_constant_kernel(value))
    size = list_entries(user_cache)[0].stat().st_size
    for path in user_cache.iterdir():
        os.utime(path, (1, 1))
    assert launch_kernel(make_constant_kernel(0))[1]
    monkeypatch.setenv("KERNLET_CACHE_SIZE", str(3.5 * size / 2**20))
    launch_kernel(make_constant_kernel(3))
    assert (
        len(list_entries(user_cache)) == 2
        and launch_kernel(make_constant_kernel(0))[1]
        and launch_kernel(make_constant_kernel(3))[1]
    )

    (user_cache / "notes.txt").write_text("not ours")
    assert cache_command.main(["prune", "--size", str(1.5 * size / 2**20)]) == 0 and len(list_entries(user_cache)) == 1
    assert cache_command.main(["clear"]) == 0 and [path.name for path in user_cache.iterdir()] == ["notes.txt"]
    assert f"{user_cache}: 0 entries" in capsys.readouterr().out


def test_processes_share_the_cache_and_a_hit_does_not_load_nvrtc(user_cache, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent("""
            import sys
            import numpy as np
            from kernlet import cuda

            @cuda.jit
            def kernel(out):
                out[0] = 42

            out = np.zeros(1)
            kernel[1, 1](out)
            print(out[0], len(kernel.stats.cache_hits), "libnvrtc" in open("/proc/self/maps").read())
        """)
    )
    start_process = lambda: subprocess.Popen(
        [sys.executable, "-W", "ignore", script], stdout=subprocess.PIPE, text=True
    )
    assert [process.communicate()[0].split()[0] for process in [start_process() for _ in range(3)]] == ["42.0"] * 3
    assert start_process().communicate()[0].split() == ["42.0", "1", "False"]
    assert len(list_entries(user_cache)) == 1 and not list(user_cache.glob("*.klt"))


def test_pending_compilations_complete_across_fork_and_exit(user_cache, tmp_path, run_python):
    source = """
        import os
        from kernlet import cuda, njit

        functions = [njit("int64()", cache=True)(lambda: number) for number in range(4)]
        child = os.fork()
        if not child:
            os._exit(sum(function() for function in functions))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        kernels = [cuda.jit("void(f4[:])", cache=True)(lambda out: out.fill(number)) for number in range(4)]
    """
    assert run_python(source).stdout == "6\n"
    assert len(list_entries(tmp_path / "__pycache__")) == 8


def test_kernel_unpickled_in_another_process_hits_the_cache(user_cache, tmp_path, run_python):
    @cuda.jit("int64(int64)", device=True)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    offset = 100

    @cuda.jit("void(float64[::1])")
    def kernel(out):
        out[0] = fibonacci(10) + offset

    assert launch_kernel(kernel) == (155, False)
    assert pickle.loads(pickle.dumps(kernel)) is kernel
    (tmp_path / "kernel.pickle").write_bytes(pickle.dumps(kernel[1, 1]))
    source = """
        import pickle, sys
        import numpy as np

        data = open(sys.argv[1], "rb").read()
        launch, out = pickle.loads(data), np.zeros(1)
        launch(out)
        kernel = launch.dispatcher
        print(out[0], len(kernel.stats.cache_hits), kernel.specialized, pickle.loads(data).dispatcher is kernel)
    """
    assert run_python(source, tmp_path / "kernel.pickle").stdout.split() == ["155.0", "1", "True", "True"]


def test_pickle_of_another_format_or_python_version_is_rejected():
    rebuild, (version, python, *rest) = make_constant_kernel(1).__reduce__()
    with pytest.raises(pickle.UnpicklingError, match=f"format {version + 1}"):
        rebuild(version + 1, python, *rest)
    with pytest.raises(pickle.UnpicklingError, match="CPython 3.10"):
        rebuild(version, "3.10", *rest)


def test_jitted_function_can_be_decorated_again():
    assert launch_kernel(cuda.jit(make_constant_kernel(7), cache=False)) == (7, False)


def test_specialize_after_recompile_sees_new_globals():
    value, out = 1, np.zeros(1)

    @cuda.jit
    def store_value(out):
        out[0] = value

    store_value.specialize(out)
    value = 2
    store_value.recompile()
    store_value.specialize(out)[1, 1](out)
    assert out[0] == 2


def link_get_value(directory, includes):
    """A kernel that stores the macro VALUE of a linked source, which begins with `includes`."""
    (directory / "main.cu").write_text(includes + '\nextern "C" __device__ int get_value() { return VALUE; }\n')
    get_value = cuda.declare_device("get_value", "int32()", link=directory / "main.cu", abi="c")

    @cuda.jit
    def store_value(out, offset=0):
        out[0 if offset >= 0 else -1] = get_value()

    return store_value


@pytest.mark.parametrize(
    "includes",
    [
        '#include "lib/api.h"',
        '#inc\\\nlude "lib/config.h"',
        '# /* settings */ include "lib/config.h"',
        "#include <installed.h>",
        pytest.param("#include <on_cpath.h>", marks=pytest.mark.cpu),
    ],
    ids=["relative to the source", "continued line", "comment", "beside a toolkit", "CPATH"],
)
def test_changing_an_indirectly_included_header_is_a_cache_miss(user_cache, tmp_path, monkeypatch, includes):
    for directory in "lib", "toolkit", "cpath":
        (tmp_path / directory).mkdir()
    (tmp_path / "lib/api.h").write_text('#include "lib/config.h"\n')
    (tmp_path / "toolkit/cuda_runtime_api.h").touch()
    for header in "toolkit/installed.h", "cpath/on_cpath.h":
        (tmp_path / header).write_text('#include "../lib/config.h"\n')
    monkeypatch.setattr(config, "CUDA_NVRTC_EXTRA_SEARCH_PATHS", str(tmp_path / "toolkit"))
    monkeypatch.setenv("CPATH", str(tmp_path / "cpath"))
    results = []
    for value in 1, 2, 1:
        (tmp_path / "lib/config.h").write_text(f"#define VALUE {value}\n")
        results.append(launch_kernel(link_get_value(tmp_path, includes)))
    assert results == [(1, False), (2, False), (1, True)]


def test_specialisations_of_a_signature_never_mix_header_versions(user_cache, tmp_path):
    (tmp_path / "config.h").write_text("#define VALUE 1\n")
    kernel, out = link_get_value(tmp_path, '#include "config.h"'), np.zeros(1)
    kernel[1, 1](out, 0)
    (tmp_path / "config.h").write_text("#define VALUE 2\n")
    kernel[1, 1](out, 0)
    assert out[0] == 1
    with pytest.raises(RuntimeError, match="header .* has changed"):
        kernel[1, 1](out, -1)  # The first specialisation assumes that `offset` is not negative.
    kernel.recompile()
    kernel[1, 1](out, -1)
    assert out[0] == 2

"""print() in kernels."""


def test_print_formats_scalars_strings_and_tuples(run_python):
    program = """
        import numpy as np
        from kernlet import cuda

        @cuda.jit
        def show(x, many):
            print("100% \\"sure\\"??/ é $0\\\\", x, x > 0, np.uint64(x), np.float32(0.5), np.float16(2), 1 - 2j, None)
            print((x, (2.5,), ()), cuda.blockDim, "yes" if x else "no")
            print()
            print(*many)

        show[1, 1](-3, tuple(range(70)))
        cuda.synchronize()
    """
    assert run_python(program).stdout.splitlines() == [
        f'100% "sure"??/ é $0\\ -3 False {2**64 - 3} 0.500000 2.000000 (1.000000-2.000000j) None',
        "(-3, (2.500000,), ()) (1, 1, 1) yes",
        "",
        " ".join(map(str, range(70))),
    ]

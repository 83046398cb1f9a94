"""The names of ``numba_cuda_mlir`` that differ from those of ``numba.cuda``. paths.py maps them to its modules."""

"""The help text of the ``kernlet`` command."""

USAGE = """\
usage: kernlet run SCRIPT [ARGUMENT ...]     run a program, with numba.cuda redirected to Kernlet
       kernlet run -m MODULE [ARGUMENT ...]
       kernlet doctor                        show what was found on this machine, and run a kernel
       kernlet cache ...                     show or clear the cache of compiled kernels
       kernlet export ...                    write kernels as C, for a program without Python
       kernlet --version"""

/* The executable `_build_worker`. */
#include "toolchain/build_worker.h"

int main(void) { return serve_build_request(); }

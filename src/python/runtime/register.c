#include "python/runtime/register.h"

#include "python/runtime/allocation.h"
#include "python/runtime/argument_hint.h"
#include "python/runtime/array.h"
#include "python/runtime/cuda_array_interface.h"
#include "python/runtime/device.h"
#include "python/runtime/device_selection.h"
#include "python/runtime/dlpack_import.h"
#include "python/runtime/event.h"
#include "python/runtime/graph.h"
#include "python/runtime/handle.h"
#include "python/runtime/ipc.h"
#include "python/runtime/memory.h"
#include "python/runtime/random.h"
#include "python/runtime/status.h"
#include "python/runtime/stream.h"
#include "python/runtime/transfer.h"

int add_runtime(PyObject *module) {
    static int (*const initialisers[])(PyObject *) = {
        add_random,
        add_devices,
        add_device_selection,
        add_handle_type,
        add_streams,
        add_events,
        add_arrays,
        add_allocation,
        add_transfers,
        add_memory,
        add_cuda_array_interface,
        add_dlpack,
        add_ipc,
        add_graphs,
        add_argument_hints,
        init_exception_tags,
    };
    for (size_t i = 0; i < Py_ARRAY_LENGTH(initialisers); i++)
        if (initialisers[i](module) < 0) return -1;
    return 0;
}

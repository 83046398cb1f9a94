/* The steps of a launch, for callers that choose the configuration after they have seen the arguments. Hold the GIL. */
#pragma once

#include "python/kernel/dispatcher.h"

typedef struct Launcher { /* kernlet._core.Launcher */
    PyObject ob_base;
    vectorcallfunc vectorcall;
    Dispatcher *dispatcher;
    PyObject *stream; /* The user's stream argument, or NULL. */
    kl_launch_shape configuration;
    /* 0 except for forall, where each launch computes the grid, and the block if its first extent is 0. */
    int task_ndim;
    int64_t task_counts[3];
} Launcher;

typedef struct KernelCall { /* Too large to zero, so each member is initialised separately. */
    LaunchRequest launch;
    PyObject *stream; /* As in Launcher. */
    const DispatchEntry *entry;
    MarshalledArguments arguments;
    Operands operands;
    ConsumerStream consumer;
} KernelCall;

/* Unless this fails, call dispatcher_resolve for `entry` and `arguments`, and then close_kernel_call. */
int open_kernel_call(KernelCall *call, PyObject *stream);
/* Launches with the configuration of `self`, but on the stream of `call`. */
int launch_resolved_call(const Launcher *self, KernelCall *call);
/* Returns `result`, or -1 if this fails. */
int close_kernel_call(KernelCall *call, int result);

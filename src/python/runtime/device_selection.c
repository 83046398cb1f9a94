#include "python/runtime/device_selection.h"

#include "python/runtime/device.h"
#include "python/runtime/driver_log.h"
#include "python/runtime/gil.h"
#include "python/runtime/startup.h"
#include "python/runtime/status.h"
#include "python/support/conversions.h"
#include "runtime/core/device.h"
#include "runtime/core/device_selection.h"

static PyObject *id_name, *stack_name;

static _Thread_local kl_device *attached_device; /* Its context was made current, for direct driver calls. */
static _Thread_local bool has_switched_device;   /* The current context may then be one that Kernlet left behind. */
static _Thread_local bool is_device_locked;      /* A @require_context function is running. */

static PyObject *device_to_ordinal_object(const kl_device *device) {
    return device ? PyLong_FromLong(kl_device_describe(device)->ordinal) : NULL;
}

static int switch_device(kl_device *device) {
    if (WITHOUT_GIL(kl_device_select(device)) < 0) return -1;
    attached_device = device;
    has_switched_device = true;
    return 0;
}

static int switch_device_unless_locked(kl_device *device) {
    kl_device *required_device = is_device_locked && kl_device_selected() ? get_current_device() : device;
    if (!required_device) return -1;
    if (device == required_device) return switch_device(device);
    PyErr_SetString(PyExc_RuntimeError, "Cannot switch CUDA-context.");
    return -1;
}

/* ---- Selector, the base class of Device ---- */

/* Returns a borrowed reference to this thread's list of the SavedSelection of each __enter__, as bytes. */
static PyObject *get_device_stack(void) {
    PyObject *thread_dict = PyThreadState_GetDict();
    PyObject *stack = thread_dict ? PyDict_GetItemWithError(thread_dict, stack_name) : PyErr_NoMemory();
    if (stack || PyErr_Occurred()) return stack;
    PyObject *empty = PyList_New(0);
    stack = empty ? PyDict_SetDefault(thread_dict, stack_name, empty) : NULL;
    Py_XDECREF(empty);
    return stack;
}

static PyObject *selector_enter(PyObject *self, PyObject *Py_UNUSED(unused)) {
    kl_device *device;
    PyObject *stack = get_device_stack(), *ordinal = stack ? PyObject_GetAttr(self, id_name) : NULL;
    bool is_valid = ordinal && device_converter(ordinal, &device);
    Py_XDECREF(ordinal);
    if (!is_valid) return NULL;
    SavedSelection saved = device_save_selection(device);
    PyObject *item = PyBytes_FromStringAndSize((const char *)&saved, sizeof saved);
    bool succeeded = item && switch_device_unless_locked(device) == 0 && PyList_Append(stack, item) == 0;
    Py_XDECREF(item);
    return succeeded ? Py_NewRef(Py_None) : NULL;
}

static PyObject *selector_exit(PyObject *Py_UNUSED(self), PyObject *const *Py_UNUSED(args),
                               Py_ssize_t Py_UNUSED(count)) {
    PyObject *stack = get_device_stack();
    if (!stack) return NULL;
    Py_ssize_t last = PyList_GET_SIZE(stack) - 1;
    if (last < 0) return result_to_none(switch_device(NULL));
    SavedSelection saved;
    memcpy(&saved, PyBytes_AS_STRING(PyList_GET_ITEM(stack, last)), sizeof saved);
    if (PySequence_DelItem(stack, last) < 0) return NULL;
    attached_device = saved.context && attached_device == saved.device ? saved.device : NULL;
    return result_to_none(WITHOUT_GIL(device_restore_selection(&saved)));
}

static PyTypeObject selector_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "kernlet._core.Selector",
    .tp_doc = "Selects the device whose ordinal is `self.id` for the duration of a `with` block.",
    .tp_basicsize = sizeof(PyObject),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
    .tp_new = PyType_GenericNew,
    .tp_methods = (PyMethodDef[]){{"__enter__", selector_enter, METH_NOARGS},
                                  {"__exit__", (PyCFunction)(void (*)(void))selector_exit, METH_FASTCALL},
                                  {NULL}},
};

/* ---- Functions ---- */

static PyObject *get_current_ordinal(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    return device_to_ordinal_object(get_current_device());
}

static PyObject *attach_device(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    kl_device *device = get_current_device();
    if (device && device != attached_device && (apply_driver_log() < 0 || switch_device(device) < 0)) return NULL;
    return device_to_ordinal_object(device);
}

static PyObject *get_selected_ordinal(PyObject *self, PyObject *Py_UNUSED(unused)) {
    return kl_device_selected() ? get_current_ordinal(self, NULL) : Py_NewRef(Py_None);
}

static PyObject *get_active_ordinal(PyObject *self, PyObject *Py_UNUSED(unused)) {
    kl_device_kind kind;
    kl_device *first;
    if (start_runtime(&kind) < 0 || check_status(kl_device_get(kind, 0, &first)) < 0) return NULL;
    bool has_foreign_context = !has_switched_device && first->backend->get_current_context();
    return has_foreign_context ? get_current_ordinal(self, NULL) : get_selected_ordinal(self, NULL);
}

static PyObject *select_device(PyObject *Py_UNUSED(self), PyObject *ordinal) {
    kl_device *device;
    return device_converter(ordinal, &device) && apply_driver_log() == 0
               ? result_to_none(switch_device_unless_locked(device))
               : NULL;
}

static PyObject *select_default_device(PyObject *self, PyObject *ordinal) {
    kl_device *device;
    if (!device_converter(ordinal, &device)) return NULL;
    set_default_device(device);
    return select_device(self, ordinal);
}

static PyObject *deselect_device(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    PyObject *stack = get_device_stack();
    return stack && PyList_SetSlice(stack, 0, PY_SSIZE_T_MAX, NULL) == 0 ? result_to_none(switch_device(NULL)) : NULL;
}

static PyObject *set_device_locked(PyObject *Py_UNUSED(self), PyObject *locked) {
    bool was_locked = is_device_locked;
    if (locked == Py_True && !get_current_device()) return NULL;
    is_device_locked = locked == Py_True;
    return PyBool_FromLong(was_locked);
}

static PyMethodDef functions[] = {
    {"current_device", get_current_ordinal, METH_NOARGS,
     "The ordinal of this thread's device. Selects one if necessary."},
    {"attach_device", attach_device, METH_NOARGS, "Like current_device, and makes its context current in the driver."},
    {"selected_device", get_selected_ordinal, METH_NOARGS, "The ordinal of this thread's device, or None."},
    {"active_device", get_active_ordinal, METH_NOARGS,
     "Like selected_device, but also the device whose context another library has made current."},
    {"select_device", select_device, METH_O, "Sets this thread's device."},
    {"set_default_device", select_default_device, METH_O,
     "Sets the device of this thread, and of threads that have not selected one."},
    {"deselect_device", deselect_device, METH_NOARGS, "Deselects this thread's device, and clears its device stack."},
    {"set_device_locked", set_device_locked, METH_O,
     "Sets whether this thread is forbidden to switch devices. Returns the previous value."},
    {NULL},
};

int add_device_selection(PyObject *module) {
    id_name = PyUnicode_InternFromString("id");
    stack_name = PyUnicode_InternFromString("kernlet devices");
    if (!id_name || !stack_name) return -1;
    return PyModule_AddType(module, &selector_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}

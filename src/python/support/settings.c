#include "python/support/settings.h"

#include "python/support/shared_reference.h"

static PyObject *setting_names[SETTING_COUNT];
static _Atomic(PyObject *) settings_dict; /* Never released, because another thread may be reading it. */

PyObject *get_setting_value(SettingName setting) {
    PyObject *value = get_dict_item(settings_dict, setting_names[setting]);
    return value ? value : Py_NewRef(Py_None);
}

bool setting_is_on(SettingName setting) {
    PyObject *value = get_setting_value(setting);
    int is_on = PyObject_IsTrue(value);
    if (is_on < 0) PyErr_WriteUnraisable(setting_names[setting]);
    Py_DECREF(value);
    return is_on > 0;
}

static PyObject *read_settings_from(PyObject *Py_UNUSED(self), PyObject *module) {
    PyObject *dictionary = PyModule_GetDict(module);
    if (!dictionary) return NULL;
    settings_dict = Py_NewRef(dictionary);
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"read_settings_from", read_settings_from, METH_O, "Reads later settings from the globals of a module."},
    {NULL},
};

int add_settings(PyObject *module) {
#define AS_STRING(name) #name,
    static const char *const strings[] = {SETTINGS(AS_STRING)};
    for (int i = 0; i < SETTING_COUNT; i++) {
        setting_names[i] = PyUnicode_InternFromString(strings[i]);
        if (!setting_names[i]) return -1;
    }
    PyObject *config = PyImport_ImportModule("kernlet.config");
    if (!config) return -1;
    settings_dict = Py_NewRef(PyModule_GetDict(config));
    Py_DECREF(config);
    return PyModule_AddFunctions(module, functions);
}

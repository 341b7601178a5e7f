/* The allocation tracker behind backends/memory/, for Linux with glibc. _memory.pyi describes its functions.
 *
 * linking.c leads the libraries' calls to hooks.c and arrow.c, and objects.c takes Python's own. They report blocks
 * to ledger.c, which asks sites.c for the user's line and writes each change to history.c. */
#include "linking.h"

/* Owned from the start of a run to the start of the next. */
static PyObject *rules;

static bool are_rules(PyObject *tuple)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(tuple); index++) {
        PyObject *prefix, *role;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(tuple, index), "UO!", &prefix, &PyLong_Type, &role)) return false;
        if (PyLong_AsLong(role) == -1 && PyErr_Occurred()) return false;
    }
    return true;
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *given;
    Py_ssize_t largest_pooled;
    if (!PyArg_ParseTuple(arguments, "O!n", &PyTuple_Type, &given, &largest_pooled) || !are_rules(given)) return NULL;
    if (ledger.is_open) return PyErr_Format(PyExc_RuntimeError, "allocations are being tracked already");
    Py_XSETREF(rules, Py_NewRef(given));
    /* Every release is seen before the first block is entered. */
    bool is_complete = linking_redirect();
    objects_redirect((size_t)largest_pooled);
    return ledger_open(rules) ? PyBool_FromLong(is_complete) : PyErr_NoMemory();
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    bool saw_objects = objects_restore();
    ledger_close(!saw_objects);
    linking_restore();
    return PyBool_FromLong(saw_objects);
}

static PyObject *snapshot(PyObject *Py_UNUSED(module), PyObject *since)
{
    long long since_ns = PyLong_AsLongLong(since);
    return since_ns == -1 && PyErr_Occurred() ? NULL : ledger_snapshot(since_ns);
}

static PyObject *collect(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) { return ledger_export(); }

static PyMethodDef methods[] = {
    {"start", start, METH_VARARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"snapshot", snapshot, METH_O, NULL},
    {"collect", collect, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "jupyter_prof._memory", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__memory(void) { return PyModule_Create(&definition); }

/* Finds the Python function behind whatever the cell calls. It reads dictionaries and never triggers a descriptor. */
#include "recorder.h"

#define MOST_WRAPPERS 8

typedef enum { FUNC, DUNDER_CALL, FORWARD, DUNDER_INIT } Attribute;

/* Borrowed, or NULL. Names are interned once and kept for the life of the process. */
static PyObject *type_attribute(PyTypeObject *type, Attribute attribute)
{
    static const char *const names[] = {"func", "__call__", "forward", "__init__"};
    static PyObject *keys[DUNDER_INIT + 1];
    if (!keys[attribute] && !(keys[attribute] = PyUnicode_InternFromString(names[attribute]))) PyErr_Clear();
    return keys[attribute] ? _PyType_Lookup(type, keys[attribute]) : NULL;
}

static PyObject *wrapped_in(PyObject *dictionary)
{
    return dictionary && PyDict_CheckExact(dictionary) ? PyDict_GetItemString(dictionary, "__wrapped__") : NULL;
}

static PyObject *inside_native_wrapper(PyObject *callable)
{
    PyTypeObject *type = Py_TYPE(callable);
    PyObject *member = type_attribute(type, FUNC);
    if (member && Py_IS_TYPE(member, &PyMemberDescr_Type) && !strcmp(type->tp_name, "functools.partial")) {
        PyObject *function = Py_TYPE(member)->tp_descr_get(member, callable, (PyObject *)type);
        if (!function) PyErr_Clear();
        Py_XDECREF(function); /* The partial still holds it. */
        return function;
    }
    return type->tp_dictoffset > 0 ? wrapped_in(*(PyObject **)((char *)callable + type->tp_dictoffset)) : NULL;
}

static PyObject *behind_instance(PyObject *callable)
{
    PyObject *call = type_attribute(Py_TYPE(callable), DUNDER_CALL);
    if (!call || !PyFunction_Check(call)) return inside_native_wrapper(callable);
    PyObject *forward = type_attribute(Py_TYPE(callable), FORWARD);
    return forward && PyFunction_Check(forward) ? forward : call;
}

static bool name_function(PyObject *function, bool is_wrapper)
{
    PyCodeObject *object = (PyCodeObject *)PyFunction_GET_CODE(function);
    Code *code = code_find(object);
    if (!code) code = code_add(object, PyFunction_GET_GLOBALS(function));
    if (!code || code->is_named || code->is_hidden || code_is_module(code)) return false;
    /* A library's wrapper has one name for all that it wraps, which says nothing. */
    if (is_wrapper && code->reach != EVERYWHERE) return false;
    /* Comprehensions are functions on 3.11, and generator expressions always. */
    if (object->co_argcount == 1 &&
        !PyUnicode_CompareWithASCIIString(PyTuple_GET_ITEM(object->co_localsplusnames, 0), ".0"))
        return false;
    code_name(object);
    return true;
}

bool name_callee(Probe *probe, PyObject *callable)
{
    if (probe->patience <= 0) return false;
    probe->patience--;
    for (int wrappers = 0; callable && wrappers < MOST_WRAPPERS && run.is_active; wrappers++) {
        if (PyCFunction_Check(callable)) break;
        if (PyMethod_Check(callable)) {
            callable = PyMethod_GET_FUNCTION(callable);
        }
        else if (PyFunction_Check(callable)) {
            PyObject *inner = wrapped_in(((PyFunctionObject *)callable)->func_dict);
            bool wraps_python = inner && !PyCFunction_Check(inner) && !PyType_Check(inner);
            if (name_function(callable, wraps_python)) probe->patience = Py_MAX(probe->patience, 32);
            callable = inner;
        }
        else if (PyType_Check(callable)) {
            callable = type_attribute((PyTypeObject *)callable, DUNDER_INIT);
        }
        else {
            callable = behind_instance(callable);
        }
    }
    return true;
}

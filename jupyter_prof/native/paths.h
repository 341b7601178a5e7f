/* Compares file names as the system does. Windows takes either slash, and letters of either case. */
#pragma once

#include "interpreter.h"

#ifdef _WIN32
#define SEPARATOR "\\"
#else
#define SEPARATOR "/"
#endif

static inline Py_UCS4 path_character(PyObject *path, Py_ssize_t at)
{
    Py_UCS4 character = PyUnicode_READ_CHAR(path, at);
#ifdef _WIN32
    if (character < 128) return character == '\\' ? '/' : (Py_UCS4)Py_TOLOWER(character);
    return Py_UNICODE_TOLOWER(character);
#else
    return character;
#endif
}

static inline bool path_holds_at(PyObject *path, PyObject *part, Py_ssize_t at)
{
    Py_ssize_t length = PyUnicode_GET_LENGTH(part);
    if (at < 0 || at + length > PyUnicode_GET_LENGTH(path)) return false;
#ifdef _WIN32
    /* Paths mostly begin alike. */
    while (length--)
        if (path_character(path, at + length) != path_character(part, length)) return false;
    return true;
#else
    return PyUnicode_Tailmatch(path, part, at, PY_SSIZE_T_MAX, -1) > 0;
#endif
}

static inline bool path_ends_with(PyObject *path, PyObject *end)
{
    return path_holds_at(path, end, PyUnicode_GET_LENGTH(path) - PyUnicode_GET_LENGTH(end));
}

/* Hands what was recorded to Python. backends/tracer/raw.py names the fields. */
#pragma once

#include "interpreter.h"

PyObject *export_run(void);
PyObject *export_progress(void);
PyObject *export_flow(PyCodeObject *code);

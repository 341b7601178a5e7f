/* Hands what was recorded to Python. backends/tracer/raw.py names the fields. */
#pragma once

#include "interpreter.h"

/* What came after this many cuts. The sampler must be stopped or locked, and the collector off. */
PyObject *export_run(size_t first_cut);
PyObject *export_progress(void);
PyObject *export_flow(PyCodeObject *code);

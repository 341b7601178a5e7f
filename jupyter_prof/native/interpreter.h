/* What the recorder knows of CPython's private structures, for 3.11 to 3.14. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>
#include <stddef.h>

#define Py_BUILD_CORE
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe_structs.h>
#endif
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#endif
#include <internal/pycore_frame.h>
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif
#undef Py_BUILD_CORE

#define HAS_MONITORING (PY_VERSION_HEX >= 0x030C0000)
#define SUSPENDING_FLAGS (CO_GENERATOR | CO_COROUTINE | CO_ASYNC_GENERATOR)
#define CODE_UNIT_SIZE 2

typedef struct _PyInterpreterFrame Frame;

/* The accessors below only read the struct that they are given, so the sampler can use them on its copies. */

#if PY_VERSION_HEX >= 0x030E0000
static inline PyObject *untagged(_PyStackRef reference) { return (PyObject *)(reference.bits & ~(uintptr_t)3); }
#else
static inline PyObject *untagged(PyObject *reference) { return reference; }
#endif

/* Not a code object in the frames that the interpreter puts between C and Python. */
static inline PyCodeObject *frame_code(const Frame *frame)
{
#if PY_VERSION_HEX >= 0x030D0000
    return (PyCodeObject *)untagged(frame->f_executable);
#else
    return frame->f_code;
#endif
}

static inline bool frame_is_python(const Frame *frame)
{
#if PY_VERSION_HEX >= 0x030E0000
    return frame->owner < FRAME_OWNED_BY_INTERPRETER;
#elif HAS_MONITORING
    return frame->owner != FRAME_OWNED_BY_CSTACK;
#else
    (void)frame;
    return true;
#endif
}

/* In code units. It may lie in the cache of the running instruction, and is -1 before the first. */
static inline Py_ssize_t frame_offset(const Frame *frame)
{
#if PY_VERSION_HEX >= 0x030D0000
    uintptr_t running = (uintptr_t)frame->instr_ptr;
#else
    uintptr_t running = (uintptr_t)frame->prev_instr;
#endif
    uintptr_t first = (uintptr_t)frame_code(frame) + offsetof(PyCodeObject, co_code_adaptive);
    return (Py_ssize_t)(running - first) / CODE_UNIT_SIZE;
}

static inline Frame *current_frame(PyThreadState *state)
{
#if PY_VERSION_HEX >= 0x030D0000
    return state->current_frame;
#else
    return state->cframe->current_frame;
#endif
}

/* Borrowed. The caller must know from the bytecode that the slot is in use. */
static inline PyObject *stack_item(Frame *frame, int slot)
{
    return untagged(frame->localsplus[frame_code(frame)->co_nlocalsplus + slot]);
}

static inline PyThreadState *first_thread_state(void)
{
    return PyInterpreterState_ThreadHead(PyInterpreterState_Get());
}

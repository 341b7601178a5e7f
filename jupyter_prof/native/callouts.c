/* The Python code that hooks call: the steps' listener, the follower of frameworks' loops, and the wait of --sync.
 * Any of it can end the run, or let another thread do so. */
#include "recorder.h"

Callouts callouts;

PyObject *callout(PyObject *function, PyObject *const *arguments, size_t count)
{
    PyThreadState *state = PyThreadState_Get();
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    Py_INCREF(function);
    PyThreadState_EnterTracing(state);
    PyObject *reply = PyObject_Vectorcall(function, arguments, count, NULL);
    Py_DECREF(function);
    PyThreadState_LeaveTracing(state);
    /* The user's code is to get it, at its next instruction. */
    if (!reply && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    PyErr_Restore(type, value, traceback);
    return reply;
}

static bool is_still(uint64_t generation) { return generation == run.generation && run.is_active; }

bool is_framework_file(PyObject *file)
{
    for (Py_ssize_t index = 0; callouts.files && index < PyTuple_GET_SIZE(callouts.files); index++)
        if (PyUnicode_Tailmatch(file, PyTuple_GET_ITEM(callouts.files, index), 0, PY_SSIZE_T_MAX, 1) > 0) return true;
    return false;
}

static bool tell_follower(Code *code, PyObject *detail, bool is_call)
{
    uint64_t generation = run.generation;
    Ticks start = clock_now();
    PyObject *arguments[] = {(PyObject *)code->object, detail};
    PyObject *reply = callout(is_call ? callouts.on_call : callouts.on_exit, arguments, 2);
    long interest = reply && PyLong_CheckExact(reply) ? PyLong_AsLong(reply) : -1;
    Py_XDECREF(reply);
    if (!is_still(generation)) return false;
    if (interest >= 0) code->interest = (Interest)interest;
    budget_excuse(clock_now() - start);
    Thread *thread = run.has_errands ? thread_of(PyThreadState_Get()) : NULL;
    return !thread || pauses_run_errands(thread);
}

bool callouts_tell_call(Code *code, Frame *frame)
{
    PyObject *first = code->object->co_argcount ? untagged(frame->localsplus[0]) : NULL;
    if (first && PyCell_Check(first)) first = PyCell_GET(first);
    return tell_follower(code, first ? first : Py_None, true);
}

bool callouts_tell_exit(Code *code, bool has_raised)
{
    return tell_follower(code, has_raised ? Py_True : Py_False, false);
}

/* torch.compile's evaluator would try to compile what we call. */
static bool is_compiling(void)
{
    _PyFrameEvalFunction current = _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get());
    return current != _PyEval_EvalFrameDefault && !hooks_evaluate_with(current);
}

bool callouts_synchronize(Thread *thread, Unit *unit)
{
    if (thread != run.owner || !thread->top || run.paused || is_compiling()) return true;
    uint64_t generation = run.generation;
    Ticks start = clock_now();
    PyObject *reply = callout(callouts.synchronize, NULL, 0);
    bool has_waited = reply != Py_False;
    Py_XDECREF(reply);
    if (!is_still(generation)) return false;
    if (has_waited) return true;
    /* With nothing to wait for, the time is no line's, and must not make a hot loop look slow. */
    Ticks spent = clock_now() - start;
    if (thread->since < start) thread->since += spent;
    budget_skip(unit, spent);
    return true;
}

void callouts_clear(void)
{
    Callouts old = callouts;
    callouts = (Callouts){0};
    PyObject *owned[] = {old.files, old.on_call, old.on_exit, old.synchronize};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(owned); index++) Py_XDECREF(owned[index]);
}

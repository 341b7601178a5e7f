/* The Python code that hooks call: the steps' listener, the follower of frameworks' loops, and backends' own.
 * Any of it can end the run, or let another thread do so. */
#include "paths.h"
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

bool is_framework_file(PyObject *file)
{
    for (Py_ssize_t index = 0; callouts.files && index < PyTuple_GET_SIZE(callouts.files); index++)
        if (path_ends_with(file, PyTuple_GET_ITEM(callouts.files, index))) return true;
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
    if (!run_goes_on(generation)) return false;
    if (interest >= 0) code->interest = (Interest)interest;
    budget_excuse(clock_now() - start);
    Thread *thread = run.has_errands ? thread_of(PyThreadState_Get()) : NULL;
    return !thread || pauses_run_errands(thread);
}

/* Borrowed from the frame. */
static PyObject *first_argument(Frame *frame)
{
    PyObject *first = frame_code(frame)->co_argcount ? untagged(frame->localsplus[0]) : NULL;
    if (first && PyCell_Check(first)) first = PyCell_GET(first);
    return first ? first : Py_None;
}

bool callouts_tell_call(Code *code, Frame *frame) { return tell_follower(code, first_argument(frame), true); }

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

bool callouts_tell_subject(Frame *frame, bool is_call)
{
    if (!callouts.told_listener || is_compiling()) return true;
    uint64_t generation = run.generation;
    Ticks start = clock_now();
    PyObject *arguments[] = {first_argument(frame), is_call ? Py_True : Py_False};
    Py_XDECREF(callout(callouts.told_listener, arguments, 2));
    if (!run_goes_on(generation)) return false;
    budget_excuse(clock_now() - start);
    return true;
}

static bool is_errand_queued;

static int run_errand(void *Py_UNUSED(argument))
{
    PyObject *errand = callouts.errand;
    callouts.errand = NULL;
    is_errand_queued = false;
    if (errand && run.is_active && !PyThreadState_Get()->tracing && !is_compiling())
        Py_XDECREF(callout(errand, NULL, 0));
    Py_XDECREF(errand);
    return 0;
}

void callouts_interject(PyObject *errand)
{
    Py_XSETREF(callouts.errand, Py_NewRef(errand));
    if (!is_errand_queued) is_errand_queued = Py_AddPendingCall(run_errand, NULL) == 0;
}

bool callouts_synchronize(Thread *thread, Unit *unit)
{
    if (thread != run.owner || !thread->top || run.paused || is_compiling()) return true;
    uint64_t generation = run.generation;
    Ticks start = clock_now();
    PyObject *reply = callout(callouts.synchronize, NULL, 0);
    bool has_waited = reply != Py_False;
    Py_XDECREF(reply);
    if (!run_goes_on(generation)) return false;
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
    PyObject *owned[] = {old.files,     old.on_call,       old.on_exit, old.synchronize,
                         old.told_code, old.told_listener, old.errand};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(owned); index++) Py_XDECREF(owned[index]);
}

/* The hooks from Python 3.12 on.
 *
 * Global events only discover code, once each. All else comes from INSTRUCTION events, which are local to watched code
 * and are disabled at their first firing unless the instruction is a live probe. Unlike LINE events they cost nothing
 * where they do not fire, and they see loops that stay on one line. */
#include "recorder.h"

#if HAS_MONITORING

#define TOOL_IDS 6

/* Owned for the life of the process. */
static PyObject *monitoring, *disable, *get_tool;
static int tool = -1, stand_in = -1;
static bool holds_lines;

/* Their bits differ between versions. */
static struct {
    long start, resume, throw, exit, unwind, instruction, line, call;
} events;

static int succeeded(PyObject *result)
{
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* The arguments are numbers and a code object, so the call makes no container and starts no collection. */
static bool set_local_events(int id, Code *code, long wanted)
{
    static PyObject *function;
    if (!function) function = PyObject_GetAttrString(monitoring, "set_local_events");
    bool is_set = function && succeeded(PyObject_CallFunction(function, "iOl", id, code->object, wanted)) == 0;
    if (!is_set) PyErr_Clear();
    return is_set;
}

static long local_events(const Code *code)
{
    long probes = code->is_armed ? events.instruction | (code->is_cell && run.has_spans ? events.call : 0) : 0;
    if (probes && holds_lines) probes |= events.line;
    return probes | (code->interest == IN_CALLS_AND_EXITS || is_told(code) ? events.exit : 0);
}

void hooks_watch(Code *code)
{
    if (tool < 0 || !code_make_plan(code)) return;
    /* Going through zero brings back the instructions that were disabled. */
    if (code->is_armed) set_local_events(tool, code, 0);
    code->is_armed = true;
    if (!set_local_events(tool, code, local_events(code))) code->was_missed = true;
}

/* When the last tool on a line disables its LINE event, as debuggers and coverage do, CPython skips the INSTRUCTION
 * event that should follow. So beside any other tool we hold on to the LINE events of live probes. A tool that starts
 * during the run is noticed by the code that it starts with. */
static void notice_other_tools(const Code *starting)
{
    if (holds_lines) return;
    holds_lines =
        PyThreadState_Get()->c_tracefunc || !PyUnicode_CompareWithASCIIString(starting->object->co_name, "set_trace");
    for (int id = 0; !holds_lines && id < TOOL_IDS; id++) {
        PyObject *name = id == tool || id == stand_in ? Py_NewRef(Py_None) : PyObject_CallFunction(get_tool, "i", id);
        if (!name) PyErr_Clear();
        holds_lines = name && name != Py_None;
        Py_XDECREF(name);
    }
    if (!holds_lines) return;
    EACH(Code *, code, run.codes)
        if ((*code)->is_armed && code_is_live(*code)) hooks_watch(*code);
}

static Code *discover(void)
{
    Code *code = run.is_active ? code_of(current_frame(PyThreadState_Get())) : NULL;
    if (code && code_is_live(code) && !code->is_armed) hooks_watch(code);
    return code;
}

#define CALLBACK(name)                                                                                                 \
    static PyObject *name(PyObject *Py_UNUSED(self), PyObject *const *arguments, size_t Py_UNUSED(count),              \
                          PyObject *Py_UNUSED(keywords))

CALLBACK(on_start)
{
    (void)arguments;
    /* A library that keeps compiling code comes by no other hook. */
    if (unlikely(run.must_fold) && run.is_active) folding_run();
    Code *code = discover();
    if (code && is_told(code)) {
        /* Never disabled, since the listener can come at any time. */
        if (callouts.told_listener && !code->tells_exits)
            code->tells_exits = set_local_events(tool, code, local_events(code));
        callouts_tell_subject(current_frame(PyThreadState_Get()), true);
        Py_RETURN_NONE;
    }
    if (code && !code->interest) notice_other_tools(code);
    if (!code || !code->interest) return Py_NewRef(disable);
    Interest before = code->interest;
    if (!callouts_tell_call(code, current_frame(PyThreadState_Get()))) Py_RETURN_NONE;
    if (code->interest == IN_CALLS_AND_EXITS && before == IN_CALLS) set_local_events(tool, code, local_events(code));
    return Py_NewRef(code->interest ? Py_None : disable);
}

CALLBACK(on_return)
{
    Code *code = run.is_active ? code_find((PyCodeObject *)arguments[0]) : NULL;
    if (code && code->interest == IN_CALLS_AND_EXITS) callouts_tell_exit(code, false);
    else if (code && is_told(code)) callouts_tell_subject(current_frame(PyThreadState_Get()), false);
    Py_RETURN_NONE;
}

CALLBACK(on_stand_in)
{
    (void)arguments;
    return Py_NewRef(disable);
}

CALLBACK(on_throw)
{
    (void)arguments;
    Code *code = discover();
    /* It resumes at a handler. If it opens with a hot loop, its next live probe may be the first, as in a call. */
    if (!code || !code->is_armed || !code_is_live(code) || !code->plan.probes->loop) Py_RETURN_NONE;
    PyThreadState *state = PyThreadState_Get();
    Thread *thread = thread_of(state);
    if (!thread || is_on_top(thread, current_frame(state))) Py_RETURN_NONE;
    Ticks now = clock_now();
    thread_charge(thread, now);
    stack_enter(thread, current_frame(state), code, false, now);
    pay(thread, code, &code->unit, run.call_cost, now);
    Py_RETURN_NONE;
}

static Py_ssize_t offset_of(PyObject *bytes)
{
    return PyUnstable_Long_CompactValue((PyLongObject *)bytes) / CODE_UNIT_SIZE;
}

CALLBACK(on_instruction)
{
    if (unlikely(!run.is_active)) return Py_NewRef(disable);
    PyThreadState *state = PyThreadState_Get();
    Thread *thread = thread_of(state);
    if (unlikely(!thread)) return Py_NewRef(disable);
    Frame *frame = current_frame(state);
    Entry *entry = is_on_top(thread, frame) ? thread->top : NULL;
    Code *code = entry ? entry->code : code_find((PyCodeObject *)arguments[0]);
    if (unlikely(!code || !code->is_armed)) return Py_NewRef(disable);
    Py_ssize_t offset = offset_of(arguments[1]);
    Probe *probe = probe_covering(&code->plan, offset);
    if (unlikely(probe->offset != offset || !probe->is_live)) return Py_NewRef(disable);
    if (unlikely(ranges_are_on) && !entry && code->is_named && !code->range_attributes && !ranges_prepare(code))
        Py_RETURN_NONE;
    if (unlikely(callouts.synchronize)) {
        if (!wait_for_devices(thread, probe->unit)) Py_RETURN_NONE;
        /* Another thread may have retired code meanwhile, which moves the entries. */
        entry = is_on_top(thread, frame) ? thread->top : NULL;
        if (!probe->is_live) Py_RETURN_NONE;
    }

    Ticks now = clock_now(), cost = run.probe_cost;
    Unit *unit = probe->unit;
    thread_charge(thread, now);
    if (!entry) {
        entry = stack_enter(thread, frame, code, probe->flags & PROBE_FIRST, now);
        cost += run.call_cost;
        unit = &code->unit;
    }
    if (entry) {
        reach_probe(thread, entry, probe, now);
        Departure how = probe->flags & PROBE_RETURNS ? RETURNS : probe->flags & PROBE_AWAITS ? AWAITS : YIELDS;
        if (probe->flags & PROBE_LEAVES) stack_leave(thread, frame, how, now);
    }
    pay(thread, code, unit, cost, now);
    if (unlikely(run.has_errands)) pauses_run_errands(thread);
    Py_RETURN_NONE;
}

CALLBACK(on_line)
{
    Code *code = run.is_active ? code_find((PyCodeObject *)arguments[0]) : NULL;
    if (!code || !code->is_armed) return Py_NewRef(disable);
    Py_ssize_t offset = frame_offset(current_frame(PyThreadState_Get()));
    Probe *probe = probe_covering(&code->plan, offset);
    if (probe->offset != offset || !probe->is_live) return Py_NewRef(disable);
    run.overhead += run.probe_cost;
    Py_RETURN_NONE;
}

CALLBACK(on_unwind)
{
    Code *code = run.is_active ? code_find((PyCodeObject *)arguments[0]) : NULL;
    if (code && code->interest == IN_CALLS_AND_EXITS && !callouts_tell_exit(code, true)) Py_RETURN_NONE;
    if (code && is_told(code) && !callouts_tell_subject(current_frame(PyThreadState_Get()), false)) Py_RETURN_NONE;
    if (!code || !code->is_armed || !code_is_live(code)) Py_RETURN_NONE;
    PyThreadState *state = PyThreadState_Get();
    Thread *thread = thread_of(state);
    if (!thread) Py_RETURN_NONE;
    Frame *frame = current_frame(state);
    Ticks now = clock_now();
    thread_charge(thread, now);
    /* An exception thrown into a suspended frame can leave it without passing a probe. */
    if (code->object->co_flags & SUSPENDING_FLAGS && !is_on_top(thread, frame))
        stack_enter(thread, frame, code, false, now);
    stack_leave(thread, frame, RETURNS, now);
    pay(thread, code, &code->unit, run.probe_cost, now);
    Py_RETURN_NONE;
}

CALLBACK(on_call)
{
    Code *code = run.is_active ? code_find((PyCodeObject *)arguments[0]) : NULL;
    if (code && code->is_armed && name_callee(probe_covering(&code->plan, offset_of(arguments[1])), arguments[2]))
        Py_RETURN_NONE;
    return Py_NewRef(disable);
}

/* A built-in function would check the recursion limit, which costs time and could raise in the user's code. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc function;
} Callback;

static PyTypeObject callback_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "jupyter_prof._native.Callback",
    .tp_basicsize = sizeof(Callback),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_vectorcall_offset = offsetof(Callback, function),
    .tp_call = PyVectorcall_Call,
};

static const struct {
    const char *name;
    long *event;
    vectorcallfunc function;
} callbacks[] = {
    {"PY_START", &events.start, on_start},    {"PY_RESUME", &events.resume, on_start},
    {"PY_THROW", &events.throw, on_throw},    {"PY_RETURN", &events.exit, on_return},
    {"PY_UNWIND", &events.unwind, on_unwind}, {"INSTRUCTION", &events.instruction, on_instruction},
    {"CALL", &events.call, on_call},          {"LINE", &events.line, on_line},
};

int hooks_initialize(void)
{
    monitoring = Py_XNewRef(PySys_GetObject("monitoring"));
    disable = monitoring ? PyObject_GetAttrString(monitoring, "DISABLE") : NULL;
    get_tool = disable ? PyObject_GetAttrString(monitoring, "get_tool") : NULL;
    PyObject *names = get_tool ? PyObject_GetAttrString(monitoring, "events") : NULL;
    for (size_t index = 0; names && index < Py_ARRAY_LENGTH(callbacks) && !PyErr_Occurred(); index++) {
        PyObject *bit = PyObject_GetAttrString(names, callbacks[index].name);
        if (bit) *callbacks[index].event = PyLong_AsLong(bit);
        Py_XDECREF(bit);
    }
    Py_XDECREF(names);
    return names && !PyErr_Occurred() ? PyType_Ready(&callback_type) : -1;
}

static int register_callback(int id, long event, vectorcallfunc function)
{
    Callback *callback = PyObject_New(Callback, &callback_type);
    if (!callback) return -1;
    callback->function = function;
    return succeeded(PyObject_CallMethod(monitoring, "register_callback", "ilN", id, event, callback));
}

static int take_tool_id(void)
{
    /* 2 is left to cProfile and the other profilers. 5 is set aside for optimisers, and so is hardly ever wanted. */
    static const int ids[] = {5, 4, 3, 1, 0};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(ids); index++) {
        if (succeeded(PyObject_CallMethod(monitoring, "use_tool_id", "is", ids[index], "jupyter_prof")) == 0)
            return ids[index];
        PyErr_Clear();
    }
    return -1;
}

/* When a second tool first shares an event of some code, CPython makes a table of each instruction's tools, and leaves
 * it empty: cProfile would end our INSTRUCTION events, and we would end pdb's. So all code has two from the start. */
static int add_stand_in(void)
{
    if ((stand_in = take_tool_id()) < 0) return 0;
    if (register_callback(stand_in, events.resume, on_stand_in)) return -1;
    return succeeded(PyObject_CallMethod(monitoring, "set_events", "il", stand_in, events.resume));
}

int hooks_install(void)
{
    if ((tool = take_tool_id()) < 0) {
        PyErr_SetString(PyExc_RuntimeError, "other tools hold every sys.monitoring id");
        return -1;
    }
    if (add_stand_in()) return -1;
    for (size_t index = 0; index < Py_ARRAY_LENGTH(callbacks); index++)
        if (register_callback(tool, *callbacks[index].event, callbacks[index].function)) return -1;
    /* Code that was named beforehand is armed at its first call, like all other. */
    long global = events.start | events.resume | events.throw | events.unwind;
    return succeeded(PyObject_CallMethod(monitoring, "set_events", "il", tool, global));
}

/* Events belong to code, not to threads or frames, so these have nothing to do. */
void hooks_attach(PyThreadState *Py_UNUSED(state), Thread *Py_UNUSED(thread)) {}
void hooks_see_all_calls(void) {}
void hooks_pause(void) {}
void hooks_resume(bool Py_UNUSED(has_rested)) {}

bool hooks_evaluate_with(_PyFrameEvalFunction Py_UNUSED(function)) { return false; }

void hooks_remove(void)
{
    if (tool < 0) return;
    if (succeeded(PyObject_CallMethod(monitoring, "set_events", "ii", tool, 0))) PyErr_Clear();
    if (stand_in >= 0) {
        if (succeeded(PyObject_CallMethod(monitoring, "set_events", "ii", stand_in, 0))) PyErr_Clear();
        if (succeeded(PyObject_CallMethod(monitoring, "register_callback", "ilO", stand_in, events.resume, Py_None)))
            PyErr_Clear();
    }
    /* DISABLE outlives the run until a code object is instrumented again. restart_events() would disturb others. */
    EACH(Code *, code, run.codes) {
        if (!(*code)->is_armed) set_local_events(tool, *code, events.start);
        set_local_events(tool, *code, 0);
    }
    for (size_t index = 0; index < Py_ARRAY_LENGTH(callbacks); index++)
        if (succeeded(
                PyObject_CallMethod(monitoring, "register_callback", "ilO", tool, *callbacks[index].event, Py_None)))
            PyErr_Clear();
    if (succeeded(PyObject_CallMethod(monitoring, "free_tool_id", "i", tool))) PyErr_Clear();
    if (stand_in >= 0 && succeeded(PyObject_CallMethod(monitoring, "free_tool_id", "i", stand_in))) PyErr_Clear();
    tool = stand_in = -1;
    holds_lines = false;
}

#endif

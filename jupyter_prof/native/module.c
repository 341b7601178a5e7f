/* jupyter_prof._native: the life cycle of a run. _native.pyi documents the functions. */
#include "export.h"
#include "recorder.h"
#include "sampler.h"

#define LONG_INTERVAL_NS 1e5
#define SHORTEST_COLLECTION_NS 1e5
#define MOST_ADOPTED_FRAMES 256

Run run;

static enum { IDLE, RECORDING, STOPPED } phase;
static Ticks collection_start;

void *run_fail(const char *reason)
{
    if (!run.failure) run.failure = reason;
    run.is_active = false;
    return NULL;
}

static void forget_in_child(void)
{
    if (phase == RECORDING) run_fail("the process was forked, and this is the child");
    ranges_are_on = false;
    sampler_forget_in_child();
}

static void stop_recording(void)
{
    if (phase != RECORDING) return;
    phase = STOPPED;
    Ticks now = clock_now();
    run.is_active = false;
    run.generation++;
    sampler_stop();
    if (run.owner) {
        stacks_close(now);
        live_steps_end();
        tree_cut(now, -1, CUT_EXIT, true);
    }
    hooks_remove();
    ranges_stop();
}

static void clear_run(void)
{
    tree_clear();
    threads_clear();
    sampler_clear();
    vector_clear(&run.spans);
    vector_clear(&run.collections);
    codes_clear();
    Run old = run;
    PyObject *listener = live_steps.listener;
    run = (Run){.generation = old.generation + 1};
    live_steps = (LiveSteps){0};
    phase = IDLE;
    callouts_clear();
    PyObject *owned[] = {old.library_prefixes, old.hidden_prefixes,  old.measured_prefixes, old.cell_files,
                         old.mentions,         old.threads_by_ident, old.step_file,         listener};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(owned); index++) Py_XDECREF(owned[index]);
}

/* The user's frames from `frame` outwards. */
static Thread *adopt_frames(PyThreadState *state, Frame *frame)
{
    Frame *frames[MOST_ADOPTED_FRAMES];
    int count = 0;
    for (; frame && count < MOST_ADOPTED_FRAMES; frame = frame->previous) {
        Code *code = frame_is_python(frame) ? code_of(frame) : NULL;
        if (code && code->reach == EVERYWHERE) frames[count++] = frame;
    }
    Thread *thread = count ? thread_of(state) : NULL;
    while (thread && count--) stack_adopt(thread, frames[count]);
    return thread;
}

static void adopt_other_thread(PyThreadState *state)
{
    Thread *thread = adopt_frames(state, current_frame(state));
    if (thread) hooks_attach(state, thread);
}

/* The owner's stack holds whatever started the run. Unless the run can outlast the block, only that is profiled. */
static void adopt_owner(PyThreadState *state, Frame *block, bool with_callers)
{
    Code *code = block ? code_of(block) : NULL;
    if (code && !(with_callers && code->reach != EVERYWHERE)) code_take_as_cell(code);
    hooks_attach(state, run.owner);
    if (with_callers) {
        adopt_frames(state, block);
        return;
    }
    for (Frame *frame = block ? block->previous : current_frame(state); frame && !run.floor; frame = frame->previous) {
        Code *outer = frame_is_python(frame) ? code_of(frame) : NULL;
        if (!outer || outer->reach != EVERYWHERE) continue;
        run.floor = frame;
        run.floor_code = outer->object;
    }
    if (code) stack_adopt(run.owner, block);
}

static bool holds_only_text(PyObject *tuple)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(tuple); index++)
        if (!PyUnicode_Check(PyTuple_GET_ITEM(tuple, index)))
            return PyErr_Format(PyExc_TypeError, "a prefix must be a str");
    return true;
}

static PyObject *prepare(PyObject *Py_UNUSED(module), PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"library_prefixes",
                            "hidden_prefixes",
                            "measured_prefixes",
                            "cell_files",
                            "mentions",
                            "threads_by_ident",
                            "exact",
                            "lines",
                            "spans",
                            "libraries",
                            "trail",
                            "shares_cores",
                            "buffer_bytes",
                            NULL};
    PyObject *libraries, *hidden, *measured, *cell_files, *mentions, *threads;
    int is_exact, has_lines, has_spans, traces_libraries, keeps_trail, shares_cores;
    double buffer_bytes;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!O!O!O!O!O!ppppppd", names, &PyTuple_Type, &libraries,
                                     &PyTuple_Type, &hidden, &PyTuple_Type, &measured, &PySet_Type, &cell_files,
                                     &PySet_Type, &mentions, &PyDict_Type, &threads, &is_exact, &has_lines, &has_spans,
                                     &traces_libraries, &keeps_trail, &shares_cores, &buffer_bytes))
        return NULL;
    if (!holds_only_text(libraries) || !holds_only_text(hidden) || !holds_only_text(measured)) return NULL;
    if (phase == RECORDING) return PyErr_Format(PyExc_RuntimeError, "the recorder is running already");
    clear_run();
    run.library_prefixes = Py_NewRef(libraries);
    run.hidden_prefixes = Py_NewRef(hidden);
    run.measured_prefixes = Py_NewRef(measured);
    run.cell_files = Py_NewRef(cell_files);
    run.mentions = Py_NewRef(mentions);
    run.threads_by_ident = Py_NewRef(threads);
    run.is_exact = is_exact;
    run.has_lines = has_lines;
    run.has_spans = has_spans;
    run.traces_libraries = traces_libraries;
    run.keeps_trail = keeps_trail;
    run.shares_cores = shares_cores;
    folding_prepare(Py_MIN(Py_MAX(buffer_bytes, 0), 1e15));
    run.start = clock_now();
    run.long_interval = from_ns(LONG_INTERVAL_NS);
    if (!loop_register(&live_steps.markers, NULL)) return PyErr_NoMemory();
    Py_RETURN_NONE;
}

static bool is_prepared(void)
{
    if (run.cell_files && phase != STOPPED) return true;
    PyErr_SetString(PyExc_RuntimeError, "the recorder is not prepared");
    return false;
}

static PyObject *watch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyCodeObject *code;
    const char *how;
    if (!PyArg_ParseTuple(arguments, "O!s", &PyCode_Type, &code, &how) || !is_prepared()) return NULL;
    if (!strcmp(how, "lines")) code_measure(code);
    else if (!strcmp(how, "steps")) code_mark_steps(code);
    else if (!code_find(code)) code_add(code, NULL);
    Code *known = code_find(code);
    if (!strcmp(how, "mention") && known && known->reach == EVERYWHERE) known->is_named = true;
    if (!strcmp(how, "cell") && known) {
        code_take_as_cell(known);
        known->is_named = true;
    }
    Py_RETURN_NONE;
}

static PyObject *follow(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *file;
    int is_requested;
    if (!PyArg_ParseTuple(arguments, "Uiip", &file, &run.step_first_line, &run.step_last_line, &is_requested) ||
        !is_prepared())
        return NULL;
    Py_XSETREF(run.step_file, Py_NewRef(file));
    run.step_is_requested = is_requested;
    Py_RETURN_NONE;
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *block, *emitter;
    int with_callers;
    if (!PyArg_ParseTuple(arguments, "OpO", &block, &with_callers, &emitter) || !is_prepared()) return NULL;
    if (phase == RECORDING) return PyErr_Format(PyExc_RuntimeError, "the recorder is running already");
    if ((block != Py_None && !PyFrame_Check(block)) ||
        (emitter != Py_None && !(PyTuple_Check(emitter) && PyTuple_GET_SIZE(emitter) == 6)))
        return PyErr_Format(PyExc_TypeError, "start() takes a frame and a tuple of NVTX methods, or None for each");
    phase = RECORDING;
    PyThreadState *state = PyThreadState_Get();
    if (!(run.owner = thread_look_up(state)) || hooks_install() < 0) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        stop_recording();
        PyErr_Restore(type, value, traceback);
        return type ? NULL : PyErr_NoMemory();
    }
    if (emitter != Py_None) ranges_start(emitter);
    adopt_owner(state, block == Py_None ? NULL : ((PyFrameObject *)block)->f_frame, with_callers);
    for (PyThreadState *other = first_thread_state(); other; other = PyThreadState_Next(other))
        if (other != state) adopt_other_thread(other);
    run.start = run.last_cut = clock_now();
    bool is_sampling = sampler_start();
    run.owner->since = clock_now();
    run.overhead = 0;
    budget_start(is_sampling && !run.is_exact, run.start);
    run.is_active = !run.failure;
    pauses_switch(PAUSED_BY_SCHEDULE, live_steps.skips_this, run.start);
    return PyBool_FromLong(is_sampling);
}

static PyObject *stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(argument))
{
    stop_recording();
    Py_RETURN_NONE;
}

static PyObject *collect(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(argument))
{
    if (phase != STOPPED) return PyErr_Format(PyExc_RuntimeError, "the recorder has no stopped run");
    /* A collection could run Python code that prepares another run. */
    bool collects = PyGC_Disable();
    PyObject *result = export_run(0);
    if (collects) PyGC_Enable();
    clear_run();
    return result;
}

static PyObject *snapshot(PyObject *Py_UNUSED(module), PyObject *argument)
{
    Ticks since = PyLong_AsLongLong(argument);
    if (PyErr_Occurred()) return NULL;
    if (!run.is_active || (run.must_fold && !folding_run())) Py_RETURN_NONE;
    size_t first_cut = cuts_until(since);
    pauses_settle(clock_now());
    if (!run.is_active) Py_RETURN_NONE;
    ITEM(run.cuts, CutRow, run.cuts.length - 1).kind = CUT_PART;
    bool collects = PyGC_Disable();
    sampler_lock();
    PyObject *result = export_run(first_cut);
    sampler_unlock();
    if (collects) PyGC_Enable();
    return result;
}

static Thread *calling_thread(void) { return run.is_active ? thread_of(PyThreadState_Get()) : NULL; }

static PyObject *listen_to_steps(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *listener, *plan;
    if (!PyArg_ParseTuple(arguments, "OO", &listener, &plan) || !is_prepared()) return NULL;
    Py_XSETREF(live_steps.listener, Py_NewRef(listener));
    live_steps_take_plan(plan, run.start);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *follow_frameworks(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *files, *trains, *on_call, *on_exit;
    if (!PyArg_ParseTuple(arguments, "O!O!OO", &PyTuple_Type, &files, &PyTuple_Type, &trains, &on_call, &on_exit) ||
        !is_prepared() || !holds_only_text(files))
        return NULL;
    if (run.loops.length != 1 || PyTuple_GET_SIZE(trains) > MOST_FRAMEWORK_LOOPS)
        return PyErr_Format(PyExc_ValueError, "the frameworks' loops come too late, or are too many");
    for (; callouts.loop_count < PyTuple_GET_SIZE(trains); callouts.loop_count++) {
        Loop *loop = &callouts.loops[callouts.loop_count];
        if (!loop_register(loop, NULL)) return PyErr_NoMemory();
        loop->is_training = PyTuple_GET_ITEM(trains, callouts.loop_count) == Py_True;
    }
    Py_XSETREF(callouts.on_call, Py_NewRef(on_call));
    Py_XSETREF(callouts.on_exit, Py_NewRef(on_exit));
    Py_XSETREF(callouts.files, Py_NewRef(files));
    Py_RETURN_NONE;
}

static PyObject *mark_framework(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int index, kind;
    if (!PyArg_ParseTuple(arguments, "ii", &index, &kind)) return NULL;
    Thread *thread = calling_thread();
    if (!thread || index < 0 || index >= callouts.loop_count) Py_RETURN_NONE;
    Ticks now = clock_now();
    thread_charge(thread, now);
    passes_mark(thread, &callouts.loops[index], kind, now);
    bool is_any_running = false;
    for (int each = 0; each < callouts.loop_count; each++) is_any_running |= callouts.loops[each].is_running;
    if (!is_any_running || !callouts.looping) callouts.looping = is_any_running ? thread : NULL;
    thread_publish(thread);
    Py_RETURN_NONE;
}

static PyObject *synchronize_with(PyObject *Py_UNUSED(module), PyObject *function)
{
    if (!is_prepared()) return NULL;
    Py_XSETREF(callouts.synchronize, Py_NewRef(function));
    Py_RETURN_NONE;
}

static PyObject *tell_calls(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *code, *listener;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyCode_Type, &code, &listener)) return NULL;
    if (!run.cell_files || phase == STOPPED) Py_RETURN_NONE;
    Py_XSETREF(callouts.told_code, Py_NewRef(code));
    Py_XSETREF(callouts.told_listener, listener == Py_None ? NULL : Py_NewRef(listener));
    if (run.is_active && callouts.told_listener) hooks_see_all_calls();
    Py_RETURN_NONE;
}

static PyObject *interject(PyObject *Py_UNUSED(module), PyObject *errand)
{
    if (run.is_active) callouts_interject(errand);
    return PyBool_FromLong(run.is_active);
}

static PyObject *switch_pause(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int reason, is_on;
    if (!PyArg_ParseTuple(arguments, "ip", &reason, &is_on)) return NULL;
    Thread *thread = calling_thread();
    if (thread) pauses_switch(reason, is_on, clock_now());
    if (thread && run.has_errands) pauses_run_errands(thread);
    Py_RETURN_NONE;
}

static PyObject *discount(PyObject *Py_UNUSED(module), PyObject *argument)
{
    double seconds = PyFloat_AsDouble(argument);
    if (PyErr_Occurred()) return NULL;
    if (run.is_active && seconds > 0) budget_excuse(from_ns(seconds * 1e9));
    Py_RETURN_NONE;
}

static PyObject *mark(PyObject *Py_UNUSED(module), PyObject *argument)
{
    long kind = PyLong_AsLong(argument);
    if (kind < CUT_FETCH || kind > CUT_MARK)
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "no such mark");
    Thread *thread = calling_thread();
    if (thread) live_steps_mark(thread, (int)kind, clock_now());
    if (thread && run.has_errands) pauses_run_errands(thread);
    Py_RETURN_NONE;
}

static PyObject *task(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(argument))
{
    Thread *thread = calling_thread();
    return PyLong_FromLong(thread && thread->top ? Py_MAX(-thread->top->lane, 0) : 0);
}

static PyObject *on_collection(PyObject *Py_UNUSED(module), PyObject *const *arguments, Py_ssize_t count)
{
    if (!run.is_active || count < 1 || !PyUnicode_Check(arguments[0])) Py_RETURN_NONE;
    Ticks now = clock_now();
    if (!PyUnicode_CompareWithASCIIString(arguments[0], "start")) {
        collection_start = now;
    }
    else if (collection_start > run.start && now - collection_start >= from_ns(SHORTEST_COLLECTION_NS)) {
        CollectionRow *row = PUSH(run.collections, CollectionRow);
        if (row) *row = (CollectionRow){collection_start, now};
        if (run.collections.length * sizeof(CollectionRow) > run.room.step_bytes / 16) collections_fold();
    }
    Py_RETURN_NONE;
}

static PyObject *pause_edges(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(argument))
{
    return PyLong_FromVoidPtr((void *)&run.pause_edges);
}

static PyObject *clocks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(argument))
{
    int64_t nanoseconds = 0;
    Ticks best = clock_pair(&nanoseconds);
    return Py_BuildValue("Ld", (long long)best, (double)nanoseconds / 1e9);
}

static PyObject *switches(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(argument))
{
    return PyBytes_FromStringAndSize((const char *)run.switches.items,
                                     (Py_ssize_t)(run.switches.length * sizeof(SwitchRow)));
}

static PyObject *progress(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(argument))
{
    return run.is_active ? export_progress() : Py_NewRef(Py_None);
}

static PyObject *flow(PyObject *Py_UNUSED(module), PyObject *code)
{
    return PyCode_Check(code) ? export_flow((PyCodeObject *)code)
                              : PyErr_Format(PyExc_TypeError, "flow() takes a code object");
}

static PyObject *fix_interval(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int nanoseconds;
    if (!PyArg_ParseTuple(arguments, "i", &nanoseconds)) return NULL;
    sampler_fix_interval(nanoseconds);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"prepare", _PyCFunction_CAST(prepare), METH_VARARGS | METH_KEYWORDS, NULL},
    {"watch", watch, METH_VARARGS, NULL},
    {"follow", follow, METH_VARARGS, NULL},
    {"start", start, METH_VARARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"collect", collect, METH_NOARGS, NULL},
    {"snapshot", snapshot, METH_O, NULL},
    {"listen", listen_to_steps, METH_VARARGS, NULL},
    {"follow_frameworks", follow_frameworks, METH_VARARGS, NULL},
    {"mark_framework", mark_framework, METH_VARARGS, NULL},
    {"synchronize_with", synchronize_with, METH_O, NULL},
    {"tell_calls", tell_calls, METH_VARARGS, NULL},
    {"interject", interject, METH_O, NULL},
    {"pause", switch_pause, METH_VARARGS, NULL},
    {"pause_edges", pause_edges, METH_NOARGS, NULL},
    {"discount", discount, METH_O, NULL},
    {"mark", mark, METH_O, NULL},
    {"task", task, METH_NOARGS, NULL},
    {"on_collection", _PyCFunction_CAST(on_collection), METH_FASTCALL, NULL},
    {"clocks", clocks, METH_NOARGS, NULL},
    {"switches", switches, METH_NOARGS, NULL},
    {"progress", progress, METH_NOARGS, NULL},
    {"flow", flow, METH_O, NULL},
    {"fix_interval", fix_interval, METH_VARARGS, NULL},
    {0},
};

/* A script may end with its profile still running, and the sampler must not outlive the interpreter. */
static void at_exit(void)
{
    run.is_active = false;
    sampler_stop();
}

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "jupyter_prof._native", .m_size = -1,
                                     .m_methods = methods};
    if (hooks_initialize() < 0) return NULL;
    clock_calibrate();
    call_in_forked_child(forget_in_child);
    Py_AtExit(at_exit);
    return PyModule_Create(&definition);
}

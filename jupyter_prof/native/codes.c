/* The code table: one decision for each code object. */
#include "paths.h"
#include "recorder.h"

/* The file name that cloudpickle gives to code that it sends. model/names.py repeats it. */
#define TRAVELLED "<dynamic-code>"

static bool starts_with_ascii(PyObject *text, const char *prefix)
{
    for (Py_ssize_t at = 0; prefix[at]; at++)
        if (at == PyUnicode_GET_LENGTH(text) || PyUnicode_READ_CHAR(text, at) != (Py_UCS4)prefix[at]) return false;
    return true;
}

/* A prefix ends at a whole path component, or is the start of a pseudo-file such as `<stdin>`. */
static bool is_under(PyObject *file, PyObject *prefixes)
{
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(prefixes); index++) {
        PyObject *prefix = PyTuple_GET_ITEM(prefixes, index);
        Py_ssize_t length = PyUnicode_GET_LENGTH(prefix);
        if (!length || !path_holds_at(file, prefix, 0)) continue;
        if (length == PyUnicode_GET_LENGTH(file) || path_character(file, length) == '/') return true;
        if (path_character(prefix, length - 1) == '/') return true;
    }
    return false;
}

static bool contains(PyObject *set, PyObject *text)
{
    /* A subclass could run Python code in its hash. */
    return PyUnicode_CheckExact(text) && PySet_Contains(set, text) > 0;
}

static bool holds_ascii(PyObject *text, const char *part)
{
    /* Strings of one byte a character end in a zero. Wider ones are rare, and are copied. */
    if (PyUnicode_KIND(text) == PyUnicode_1BYTE_KIND) return strstr(PyUnicode_DATA(text), part) != NULL;
    PyObject *wanted = PyUnicode_FromString(part);
    bool holds = wanted && PyUnicode_Find(text, wanted, 0, PY_SSIZE_T_MAX, 1) >= 0;
    if (!wanted) PyErr_Clear();
    Py_XDECREF(wanted);
    return holds;
}

/* Names in angle brackets belong to generated code, but for what a person typed. So do compilers' temporary files. */
static bool is_generated(PyObject *file)
{
    static const char *const typed[] = {"<ipython-input-", "<python-input-", "<stdin", "<timed ", TRAVELLED};
    /* From 3.13 the interpreter puts a frame with this file name under the constructors that it has specialised. */
    if (!PyUnicode_CompareWithASCIIString(file, "__init__")) return true;
    for (size_t index = 0; index < Py_ARRAY_LENGTH(typed); index++)
        if (starts_with_ascii(file, typed[index])) return false;
    return starts_with_ascii(file, "<") || holds_ascii(file, SEPARATOR "torchinductor_") ||
           holds_ascii(file, SEPARATOR "__autograph_generated_");
}

static PyObject *file_of(PyCodeObject *object, PyObject *globals)
{
    PyObject *name = object->co_filename;
    if (!globals || !(starts_with_ascii(name, "<frozen ") || starts_with_ascii(name, TRAVELLED))) return name;
    PyObject *file = PyDict_GetItemString(globals, "__file__");
    return file && PyUnicode_CheckExact(file) ? file : name;
}

static void classify(Code *code, PyObject *file)
{
    code->is_cell = contains(run.cell_files, file);
    if (is_under(file, run.measured_prefixes)) {
        code->reach = EVERYWHERE;
        code->has_lines = true;
    }
    else if (!code->is_cell && is_under(file, run.hidden_prefixes)) {
        code->is_hidden = true;
    }
    else if (code->is_cell || !(is_generated(file) || is_under(file, run.library_prefixes))) {
        code->reach = EVERYWHERE;
        code->has_lines = run.has_lines;
    }
    else if (run.traces_libraries) {
        code->reach = UNDER_USER_CODE;
        code->has_lines = true;
    }
}

/* For code that only the sampler has seen. */
Code code_judged_by(PyObject *file)
{
    Code code = {0};
    classify(&code, file);
    return code;
}

/* With a guess at what the object holds, which our reference may be keeping alive. */
static size_t bytes_of(const PyCodeObject *object)
{
    return sizeof(Code) + 4 * sizeof(MapSlot) + 2 * sizeof(PyCodeObject) + 4 * (size_t)Py_SIZE(object) * CODE_UNIT_SIZE;
}

static Code *new_code(void)
{
    if (!run.spare_codes.length) return calloc(1, sizeof(Code));
    return memset(ITEM(run.spare_codes, Code *, --run.spare_codes.length), 0, sizeof(Code));
}

Code *code_add(PyCodeObject *object, PyObject *globals)
{
    Code *code = new_code(), **slot = code ? PUSH(run.codes, Code *) : NULL;
    if (!slot) {
        free(code);
        return run_fail(OUT_OF_MEMORY);
    }
    *slot = code;
    code->object = (PyCodeObject *)Py_NewRef(object);
    code->id = run.code_count = run.code_count % (INT32_MAX - 1) + 1;
    code->unit.since = run.start;
    if (!map_set(&run.code_table, (uintptr_t)object, (uintptr_t)code)) return run_fail(OUT_OF_MEMORY);
    classify(code, file_of(object, globals));
    if (run.is_tree_full && !code->is_cell) code->reach = NOWHERE;
    fold_if((run.code_bytes += bytes_of(object)) > run.fold_at.code_bytes);
    code->is_framework =
        !code_is_module(code) && !(object->co_flags & SUSPENDING_FLAGS) && is_framework_file(object->co_filename);
    code->interest = code->is_framework ? IN_CALLS : IN_NOTHING;
    code->is_named = code->reach == EVERYWHERE && !code_is_module(code) && contains(run.mentions, object->co_name);
#if !HAS_MONITORING
    hooks_meet(code);
#endif
    return code;
}

static bool is_live(const Code *code, const Probe *probe)
{
    if (!code_is_live(code)) return false;
    if (probe->flags & PROBE_OUTLINE) return true;
    if (code->reach == UNDER_CELL) return false;
    if (probe->fetch_for && probe->fetch_for->unit.detail != RETIRED && !probe->fetch_for->skips_fetch) return true;
    if (probe->pass_of && probe->pass_of->unit.detail != RETIRED) return true;
    Detail detail = probe->loop ? probe->loop->unit.detail : code->unit.detail;
    if (probe->flags & PROBE_BORDER && code->plan.loop_count && detail != RETIRED) return true;
    return code->has_lines && detail == TRACED;
}

void code_refresh(Code *code)
{
    for (Probe *probe = code->plan.probes; probe < code->plan.probes + code->plan.probe_count; probe++)
        probe->is_live = is_live(code, probe);
}

/* False where the code cannot be watched. It is then left alone for good. */
bool code_make_plan(Code *code)
{
    if (code->plan.probes) return true;
    Ticks start = clock_now();
    bool succeeded = plan_make(&code->plan, code->object);
    for (int index = 0; succeeded && index < code->plan.loop_count; index++) {
        code->plan.loops[index].is_comprehension |= starts_with_ascii(code->object->co_name, "<genexpr>");
        succeeded = loop_register(&code->plan.loops[index], code);
    }
    if (!succeeded) {
        code->reach = NOWHERE;
        code->is_hidden = code->was_missed = true;
        return false;
    }
    for (Probe *probe = code->plan.probes; probe < code->plan.probes + code->plan.probe_count; probe++) {
        bool is_in_loop = probe->loop && !(probe->flags & PROBE_LEAVES);
        probe->unit = is_in_loop ? &probe->loop->unit : &code->unit;
        probe->patience = code->is_cell && run.has_spans ? 256 : 0;
    }
    code_refresh(code);
    tree_take_room(bytes_of(code->object) + (size_t)code->plan.probe_count * sizeof(Probe) +
                   (size_t)code->plan.loop_count * sizeof(Loop) + (size_t)code->plan.units * sizeof(int));
    run.overhead += clock_now() - start;
    return true;
}

static Code *widen(PyCodeObject *object, Reach reach, bool with_lines)
{
    Code *code = code_find(object);
    if (!code && !(code = code_add(object, NULL))) return NULL;
    if (code->is_hidden && code->was_missed) return NULL;
    if (code->reach >= reach && code->has_lines >= with_lines) return code;
    code->reach = Py_MAX(code->reach, reach);
    code->has_lines |= with_lines;
    code_refresh(code);
    hooks_watch(code);
    return code;
}

static void measure_with_nested(PyCodeObject *object)
{
    widen(object, EVERYWHERE, true);
    for (Py_ssize_t index = 0; index < PyTuple_GET_SIZE(object->co_consts); index++) {
        PyObject *constant = PyTuple_GET_ITEM(object->co_consts, index);
        if (PyCode_Check(constant)) measure_with_nested((PyCodeObject *)constant);
    }
}

void code_measure(PyCodeObject *object)
{
    measure_with_nested(object);
    code_name(object);
}

void code_name(PyCodeObject *object)
{
    Code *code = widen(object, UNDER_CELL, false);
    if (code) code->is_named = true;
}

void code_mark_steps(PyCodeObject *object)
{
    Code *code = widen(object, EVERYWHERE, false);
    if (!code || code->calls_as_steps) return;
    code->is_named = true;
    if (!(code->calls_as_steps = calloc(1, sizeof(Loop))) || !loop_register(code->calls_as_steps, code)) {
        run_fail(OUT_OF_MEMORY);
        return;
    }
    code->calls_as_steps->is_requested = true;
}

void code_take_as_cell(Code *code)
{
    code->is_cell = true;
    code->is_hidden = false;
    code->reach = EVERYWHERE;
    code->has_lines |= run.has_lines;
    code_refresh(code);
}

static bool is_abandoned(const Code *code)
{
    return Py_REFCNT(code->object) == 1 && !code->plan.probes && !code->is_framework && !code->calls_as_steps &&
           !code->range_attributes;
}

void codes_sweep(void)
{
    Vector gone = {0};
    size_t kept = 0;
    map_clear(&run.code_table);
    run.code_bytes = 0;
    EACH(Code *, each, run.codes) {
        Code *code = *each, **spare = is_abandoned(code) ? PUSH(run.spare_codes, Code *) : NULL;
        PyCodeObject **object = spare ? PUSH(gone, PyCodeObject *) : NULL;
        if (object) {
            *object = (*spare = code)->object;
            continue;
        }
        run.spare_codes.length -= spare != NULL;
        ITEM(run.codes, Code *, kept++) = code;
        run.code_bytes += bytes_of(code->object);
        if (!map_set(&run.code_table, (uintptr_t)code->object, (uintptr_t)code)) run_fail(OUT_OF_MEMORY);
    }
    run.codes.length = kept;
    /* Code that is in use is as much as the program has, and sweeping it again would free nothing. */
    run.fold_at.code_bytes = run.code_bytes + Py_MAX(run.room.code_bytes, run.code_bytes / 2);

    /* Releasing a code object can run a weak reference's callback, in which no hook is to fire. */
    PyThreadState *state = PyThreadState_Get();
    PyThreadState_EnterTracing(state);
    EACH(PyCodeObject *, object, gone) Py_DECREF(*object);
    PyThreadState_LeaveTracing(state);
    vector_clear(&gone);
}

void codes_clear(void)
{
    EACH(Code *, code, run.spare_codes) free(*code);
    vector_clear(&run.spare_codes);
    /* Releasing a code object can run a weak reference's callback, so the table is emptied first. */
    Vector codes = run.codes;
    run.codes = (Vector){0};
    map_clear(&run.code_table);
    vector_clear(&run.loops);
    EACH(Code *, code, codes) {
        plan_clear(&(*code)->plan);
        free((*code)->calls_as_steps);
        EACH(PyObject *, caller, (*code)->callers) Py_DECREF(*caller);
        vector_clear(&(*code)->callers);
        Py_XDECREF((*code)->range_attributes);
        Py_DECREF((*code)->object);
        free(*code);
    }
    vector_clear(&codes);
}

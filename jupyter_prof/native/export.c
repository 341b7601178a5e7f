#include "export.h"

#include "flow.h"
#include "recorder.h"
#include "sampler.h"

/* Takes the item. After a failure the list is NULL, and stays so. */
static void append(PyObject **list, PyObject *item)
{
    if (!item || !*list || PyList_Append(*list, item) < 0) Py_CLEAR(*list);
    Py_XDECREF(item);
}

/* The same for a dictionary. */
static void put(PyObject **dictionary, const char *key, PyObject *item)
{
    if (!item || !*dictionary || PyDict_SetItemString(*dictionary, key, item) < 0) Py_CLEAR(*dictionary);
    Py_XDECREF(item);
}

#define ROWS(vector, Type) rows_from(&(vector), sizeof(Type), 0)

static PyObject *rows_from(const Vector *vector, size_t size, size_t first)
{
    return PyBytes_FromStringAndSize(first < vector->length ? vector->items + first * size : "",
                                     (Py_ssize_t)((vector->length - first) * size));
}

static Ticks time_in_row(const Vector *vector, size_t size, size_t index, size_t offset)
{
    return *(const Ticks *)(vector->items + index * size + offset);
}

/* The rows from the first with this field at `since` or later. They are in order of it. */
#define ROWS_SINCE(vector, Type, field, since) rows_since(&(vector), sizeof(Type), offsetof(Type, field), since)

static PyObject *rows_since(const Vector *vector, size_t size, size_t offset, Ticks since)
{
    size_t first = vector->length;
    while (first && time_in_row(vector, size, first - 1, offset) >= since) first--;
    return rows_from(vector, size, first);
}

static int id_of(const Loop *loop) { return loop ? loop->id : NONE; }

static PyObject *export_probes(const Code *code)
{
    PyObject *probes = PyList_New(0);
    for (const Probe *probe = code->plan.probes; probes && probe < code->plan.probes + code->plan.probe_count;
         probe++) {
        bool is_traced = code->has_lines && code->unit.kept != RETIRED &&
                         (probe->loop ? probe->loop->unit.kept : code->unit.kept) == TRACED;
        append(&probes, Py_BuildValue("iiiiN", probe->offset, probe->line, id_of(probe->loop), id_of(probe->pass_of),
                                      PyBool_FromLong(is_traced)));
    }
    return probes;
}

static PyObject *export_callers(const Code *code)
{
    PyObject *callers = PyList_New(0);
    EACH(PyObject *, caller, code->callers) append(&callers, Py_NewRef(*caller));
    return callers;
}

static PyObject *export_codes(void)
{
    PyObject *codes = PyList_New(0);
    EACH(Code *, each, run.codes) {
        const Code *code = *each;
        if (code->reach == NOWHERE || !codes) continue;
        append(&codes, Py_BuildValue("iOiiiiiiNiiN", code->id, code->object, code->reach == EVERYWHERE, code->is_cell,
                                     code->is_named, code->has_lines, code->was_missed, code->unit.kept == RETIRED,
                                     export_probes(code), code->plan.loop_count ? code->plan.loops[0].id : NONE,
                                     code->plan.loop_count, export_callers(code)));
    }
    return codes;
}

static PyObject *export_loops(void)
{
    PyObject *loops = PyList_New(0);
    EACH(Loop *, each, run.loops) {
        const Loop *loop = *each;
        append(&loops, Py_BuildValue("iiiiiiiiiiiLLLL", loop->id, loop->code ? loop->code->id : NONE,
                                     id_of(loop->parent), loop->line, loop->is_comprehension, loop->is_requested,
                                     loop->is_muted, loop->unit.kept == RETIRED, loop->is_shared, loop->is_folded,
                                     loop->skips_fetch, (long long)loop->passes, (long long)loop->entries,
                                     (long long)loop->stride, (long long)loop->busy));
    }
    return loops;
}

static PyObject *export_contexts(void)
{
    typedef struct {
        int32_t first_node, caller, code, thread;
    } ContextRow;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(run.contexts.length * sizeof(ContextRow)));
    for (size_t index = 0; bytes && index < run.contexts.length; index++) {
        const Context *context = ITEM(run.contexts, Context *, index);
        ContextRow row = {context->nodes[0].id, context->caller ? context->caller->id : NONE, context->code->id,
                          context->thread->index};
        memcpy(PyBytes_AS_STRING(bytes) + index * sizeof row, &row, sizeof row);
    }
    return bytes;
}

static PyObject *export_threads(void)
{
    PyObject *threads = PyList_New(0);
    for (const Thread *thread = run.threads; thread; thread = thread->next)
        append(&threads, Py_BuildValue("ikO", thread->index, thread->native_id, thread->name ? thread->name : Py_None));
    return threads;
}

static PyObject *export_text(Text text)
{
    for (Py_ssize_t index = 0; index < text.length; index++)
        if (PyUnicode_READ(text.kind, text.data, index) > 0x10FFFF) return PyUnicode_FromString("?");
    return PyUnicode_FromKindAndData(text.kind, text.data, text.length);
}

static Code *code_described_by(const Description *description)
{
    Code *code = code_find((PyCodeObject *)description->address);
    bool is_same = code && code->object->co_qualname == description->name_address &&
                   code->object->co_filename == description->file_address &&
                   Py_SIZE(code->object) == description->units;
    return is_same ? code : NULL;
}

static PyObject *export_descriptions(void)
{
    PyObject *descriptions = PyList_New(0);
    EACH(Description, description, sampled.stacks.descriptions) {
        const Code *code = code_described_by(description);
        PyObject *file = descriptions ? export_text(description->file) : NULL;
        Code judged = code ? *code : file ? code_judged_by(file) : (Code){0};
        append(&descriptions,
               file ? Py_BuildValue("NNiiii", export_text(description->name), file, description->first_line,
                                    code && code->reach != NOWHERE ? code->id : NONE, judged.has_lines,
                                    judged.reach == EVERYWHERE)
                    : NULL);
    }
    return descriptions;
}

/* The rows that end after `since`. They are in no order of it. */
#define ROWS_ENDING_AFTER(vector, Type, since) rows_after(&(vector), sizeof(Type), offsetof(Type, end), since)

static inline PyObject *rows_after(const Vector *vector, size_t size, size_t offset, Ticks since)
{
    size_t count = 0;
    for (size_t index = 0; index < vector->length; index++) count += time_in_row(vector, size, index, offset) > since;
    if (count == vector->length) return rows_from(vector, size, 0);
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)(count * size));
    char *at = bytes ? PyBytes_AS_STRING(bytes) : NULL;
    for (size_t index = 0; at && index < vector->length; index++)
        if (time_in_row(vector, size, index, offset) > since)
            at = (char *)memcpy(at, vector->items + index * size, size) + size;
    return bytes;
}

PyObject *export_run(size_t first_cut)
{
    const CutRow *opening = first_cut ? &ITEM(run.cuts, CutRow, first_cut - 1) : &(CutRow){0};
    Ticks since = opening->time;
    PyObject *result = PyDict_New();
    put(&result, "codes", export_codes());
    put(&result, "loops", export_loops());
    put(&result, "threads", export_threads());
    put(&result, "descriptions", export_descriptions());
    put(&result, "contexts", export_contexts());
    put(&result, "costs", rows_from(&run.costs, sizeof(CostRow), (size_t)opening->costs_before));
    put(&result, "intervals", ROWS_ENDING_AFTER(run.intervals, IntervalRow, since));
    put(&result, "spans", ROWS_ENDING_AFTER(run.spans, SpanRow, since));
    put(&result, "trail", ROWS_ENDING_AFTER(run.trail, TrailRow, since));
    put(&result, "trail_lost_since", PyLong_FromLongLong(run.trail_lost_since));
    put(&result, "cuts", rows_from(&run.cuts, sizeof(CutRow), first_cut - (first_cut > 0)));
    put(&result, "collections", ROWS_SINCE(run.collections, CollectionRow, start, since));
    put(&result, "switches", ROWS(run.switches, SwitchRow));
    put(&result, "stacks", ROWS(sampled.stacks.rows, StackRow));
    put(&result, "samples", ROWS_SINCE(sampled.samples, SampleRow, time, since));
    put(&result, "gauges", ROWS_SINCE(sampled.gauges, GaugeRow, time, since));
    put(&result, "first_cut", PyLong_FromSize_t(first_cut));
    put(&result, "last_cut", PyLong_FromLongLong(run.last_cut));
    put(&result, "live_step", PyLong_FromLongLong(live_steps_current()));
    put(&result, "start", PyLong_FromLongLong(run.start));
    put(&result, "missed_samples", PyLong_FromLongLong(sampled.missed));
    put(&result, "dropped_spans", PyLong_FromLongLong(run.dropped_spans));
    put(&result, "last_cell_exit", PyLong_FromLongLong(run.last_cell_exit));
    put(&result, "overhead", PyLong_FromLongLong(run.overhead));
    put(&result, "shared_threads", PyLong_FromLongLong(run.shared_threads));
    put(&result, "folding_time", PyLong_FromLongLong(run.folding_time));
    put(&result, "are_samples_thinned", PyBool_FromLong(sampled.is_thinned));
    put(&result, "are_stacks_cut", PyBool_FromLong(sampled.stacks.is_cut));
    put(&result, "is_tree_flat", PyBool_FromLong(run.is_tree_flat));
    put(&result, "is_tree_full", PyBool_FromLong(run.is_tree_full));
    put(&result, "followed_loop", PyLong_FromLong(id_of(live_steps.followed)));
    put(&result, "has_switched_loops", PyBool_FromLong(live_steps.has_switched));
    put(&result, "failure", Py_BuildValue("z", run.failure));
    return result;
}

/* The sampled time at the innermost user line of each stack. It holds the sampler's lock, so it runs no Python. */
static Ticks *weigh_lines(size_t *count)
{
    *count = sampled.stacks.rows.length;
    Ticks *weights = calloc(*count + 1, sizeof(Ticks));
    if (!weights) return NULL;
    EACH(SampleRow, sample, sampled.samples) weights[sample->stack] += sample->weight;
    for (size_t index = *count; index--;) {
        const StackRow *row = &ITEM(sampled.stacks.rows, StackRow, index);
        const Code *code = code_described_by(&ITEM(sampled.stacks.descriptions, Description, row->description));
        if (code && code->has_lines) continue;
        if (row->parent != NO_STACK) weights[row->parent] += weights[index];
        weights[index] = 0;
    }
    return weights;
}

PyObject *export_progress(void)
{
    bool collects = PyGC_Disable();
    PyObject *durations = PyList_New(0), *lines = PyList_New(0);
    for (int64_t step = Py_MAX(live_steps.count - RECENT_STEPS - 1, 0); step + 1 < live_steps.count; step++) {
        Ticks start = live_steps.starts[step % (RECENT_STEPS + 1)],
              end = live_steps.starts[(step + 1) % (RECENT_STEPS + 1)];
        if (start && end > start) append(&durations, PyFloat_FromDouble((double)(end - start) / ticks_per_ns / 1e9));
    }
    sampler_lock();
    size_t count;
    Ticks *weights = weigh_lines(&count);
    for (size_t index = 0; weights && index < count; index++) {
        const StackRow *row = &ITEM(sampled.stacks.rows, StackRow, index);
        PyObject *file = (PyObject *)ITEM(sampled.stacks.descriptions, Description, row->description).file_address;
        if (weights[index])
            append(&lines, Py_BuildValue("Oid", file, row->line, (double)weights[index] / ticks_per_ns / 1e9));
    }
    sampler_unlock();
    free(weights);
    if (collects) PyGC_Enable();
    return Py_BuildValue("LNN", (long long)live_steps.count, durations, lines);
}

PyObject *export_flow(PyCodeObject *code)
{
    Flow flow;
    PyObject *instructions = PyList_New(0);
    if (flow_read(&flow, code)) {
        for (const Instruction *each = flow.instructions + flow.start; each < flow.instructions + flow.length; each++) {
            int next[EDGE_KINDS];
            for (int kind = 0; kind < EDGE_KINDS; kind++)
                next[kind] = Py_MAX(each->successors[kind] - flow.start, NONE);
            append(&instructions, Py_BuildValue("ii(iii)", each->offset, each->line, next[0], next[1], next[2]));
        }
    }
    flow_clear(&flow);
    return instructions;
}

/* Each thread's stack of watched frames. Events can be lost (retired code, greenlets, another tool), so it is checked
 * against the interpreter's own frames wherever the two disagree. */
#include "recorder.h"

#define MOST_UNWATCHED_CALLERS 64

static size_t height(const Thread *thread) { return thread->top ? (size_t)(thread->top - thread->entries) + 1 : 0; }

static bool is_entry_of(const Entry *entry, const Frame *frame)
{
    return entry->frame == frame && entry->code->object == frame_code(frame);
}

static void end_span(Entry *entry, Ticks now)
{
    if (entry->span >= 0) ITEM(run.spans, SpanRow, entry->span).end = now;
    entry->span = -1;
}

static void begin_span(Entry *entry, Ticks now)
{
    SpanRow *span = PUSH(run.spans, SpanRow);
    if (!span) {
        run.dropped_spans++;
        return;
    }
    /* A span that never gets its end is left out of the recording. */
    *span = (SpanRow){now, 0, entry->code->id, entry->lane};
    entry->span = (int32_t)run.spans.length - 1;
    fold_if(run.spans.length > run.fold_at.spans);
}

static void pop(Thread *thread, Departure how, Ticks now)
{
    Entry *entry = thread->top;
    if (how != AWAITS) end_span(entry, now);
    if (how != RETURNS) {
        suspension_begin(thread, entry, how, now);
    }
    else if (entry->loop) {
        passes_exit(thread, entry->loop, NULL, now);
    }
    if (unlikely(ranges_are_on)) ranges_close(thread, entry);
    if (unlikely(entry->code->calls_as_steps) && how == RETURNS)
        passes_exit(thread, entry->code->calls_as_steps, NULL, now);
    thread->callee_awaits = how == AWAITS;
    thread->top = entry == thread->entries ? NULL : entry - 1;
    if (!thread->top && thread == run.owner && entry->code->is_cell) run.last_cell_exit = now;
}

static Node *node_at(Context *context, Frame *frame)
{
    const Plan *plan = &context->code->plan;
    return &context->nodes[probe_covering(plan, frame_offset(frame)) - plan->probes];
}

/* The line that is making the call from `frame`, through retired callers. Pops the entries whose frames are gone. */
static Node *find_caller(Thread *thread, Frame *frame, Ticks now)
{
    Frame *between[MOST_UNWATCHED_CALLERS], *above;
    int count;
    for (;;) {
        count = 0;
        for (above = frame; above && !is_floor(above); above = above->previous) {
            if (thread->top && is_entry_of(thread->top, above)) break;
            if (!run.first_retirement || !frame_is_python(above) || count == MOST_UNWATCHED_CALLERS) continue;
            Code *code = code_find(frame_code(above));
            if (code && code->reach == EVERYWHERE && code->plan.probes) between[count++] = above;
        }
        if (!thread->top || (above && is_entry_of(thread->top, above))) break;
        pop(thread, RETURNS, now);
    }
    Node *caller = thread->top ? node_at(thread->top->context, above) : NULL;
    while (count--) {
        Context *context = tree_enter(thread, caller, code_find(frame_code(between[count])));
        if (context) caller = node_at(context, between[count]);
    }
    return caller;
}

static void learn_callers(Thread *thread, Frame *frame, Code *code)
{
    for (; frame && !is_entry_of(thread->top, frame); frame = frame->previous) {
        if (code->callers.length == MOST_UNWATCHED_CALLERS) return;
        PyObject **slot = frame_is_python(frame) ? PUSH(code->callers, PyObject *) : NULL;
        if (slot) *slot = Py_NewRef(frame_code(frame));
    }
}

static void learn_name(Thread *thread)
{
    thread->has_run_watched_code = true;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *ident = PyLong_FromUnsignedLong(thread->ident), *key = PyUnicode_FromString("_name");
    PyObject *object = ident && key ? PyDict_GetItem(run.threads_by_ident, ident) : NULL;
    if (object && !_PyType_Lookup(Py_TYPE(object), key)) thread->name = PyObject_GenericGetAttr(object, key);
    Py_XDECREF(ident);
    Py_XDECREF(key);
    PyErr_Restore(type, value, traceback);
}

static Entry *push(Thread *thread, Frame *frame, Code *code, Node *caller)
{
    size_t index = height(thread);
    if (unlikely(index == thread->capacity)) {
        Entry *entries = realloc(thread->entries, (2 * index + 16) * sizeof(Entry));
        if (!entries) return run_fail(OUT_OF_MEMORY);
        thread->entries = entries;
        thread->capacity = 2 * index + 16;
        if (index) thread->top = &entries[index - 1];
        else learn_name(thread);
    }
    Context *context = tree_enter(thread, caller, code);
    if (!context) return NULL;
    int lane = thread->top ? thread->top->lane : thread->index;
    Entry *entry = thread->top = &thread->entries[index];
    *entry =
        (Entry){.frame = frame, .code = code, .context = context, .node = context->nodes, .lane = lane, .span = -1};
    return entry;
}

static void continue_where_it_was(Entry *entry)
{
    entry->node = node_at(entry->context, entry->frame);
    entry->loop = entry->code->plan.probes[entry->node - entry->context->nodes].loop;
}

static bool starts_task(const Thread *thread, const Entry *entry)
{
    if (!(entry->code->object->co_flags & CO_COROUTINE) || code_is_module(entry->code)) return false;
    return entry == thread->entries || !(entry[-1].code->object->co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR));
}

/* NULL where this call is not to be recorded. The thread is charged already, and the code has its plan. */
Entry *stack_enter(Thread *thread, Frame *frame, Code *code, bool is_call, Ticks now)
{
    Node *caller;
    if (thread->top && frame->previous && is_entry_of(thread->top, frame->previous)) {
        caller = node_at(thread->top->context, frame->previous);
    }
    else {
        /* The frame itself may be on the stack, beneath frames that left unseen. */
        for (size_t index = is_call ? 0 : height(thread); index && !(code->object->co_flags & SUSPENDING_FLAGS);
             index--) {
            if (!is_entry_of(&thread->entries[index - 1], frame)) continue;
            while (height(thread) > index) pop(thread, RETURNS, now);
            thread_publish(thread);
            return thread->top;
        }
        caller = find_caller(thread, frame->previous, now);
        if (thread->top && code->reach == EVERYWHERE && !code->callers.length)
            learn_callers(thread, frame->previous, code);
    }
    bool is_wanted =
        code->reach == EVERYWHERE || (thread->top && (code->reach == UNDER_USER_CODE || thread->top->code->is_cell));
    Entry *entry = is_wanted && !is_floor(frame) ? push(thread, frame, code, caller) : NULL;
    if (entry) {
        if (!is_call) continue_where_it_was(entry);
        if (code->object->co_flags & SUSPENDING_FLAGS) {
            if (starts_task(thread, entry)) entry->lane = -(run.task_count = run.task_count % INT32_MAX + 1);
            suspension_end(entry, is_call, now);
        }
        if (is_call) {
            if (unlikely(code->calls_as_steps)) passes_confirm(thread, code->calls_as_steps, now);
            Node *calls = &entry->context->nodes[code->plan.probe_count + code->plan.loop_count];
            calls->count++;
            touch(calls);
        }
        if (code->is_named && run.has_spans) {
            if (entry->span < 0) begin_span(entry, now);
            if (unlikely(ranges_are_on) && is_call && !run.paused) ranges_open(thread, entry);
        }
    }
    else if (!is_call && code->object->co_flags & SUSPENDING_FLAGS) {
        suspension_abandon(frame, now);
    }
    thread->callee_awaits = false;
    thread_publish(thread);
    return entry;
}

void stack_leave(Thread *thread, Frame *frame, Departure how, Ticks now)
{
    size_t index = height(thread);
    while (index && !is_entry_of(&thread->entries[index - 1], frame)) index--;
    if (!index) return;
    while (height(thread) > index) pop(thread, RETURNS, now);
    pop(thread, how, now);
    thread_publish(thread);
}

/* Takes in a frame that was running before the start. Outer frames come first. */
void stack_adopt(Thread *thread, Frame *frame)
{
    Code *code = code_of(frame);
    if (!code || code->reach != EVERYWHERE || !code_make_plan(code)) return;
    Entry *entry = push(thread, frame, code, thread->top ? thread->top->node : NULL);
    if (!entry) return;
    continue_where_it_was(entry);
    hooks_watch(code);
    thread_publish(thread);
    if (thread == run.owner) return;
    /* An idle background thread would otherwise top the table with its waiting. */
    thread->is_dormant = true;
    thread->since = 0;
}

/* Retired code reports no exits, so its frames come off every stack now. Their spans stay without an end,
 * unless a pause is going to cut them off anyway. */
void stacks_forget(Code *code, Thread *current, Ticks now)
{
    for (Thread *thread = run.threads; thread; thread = thread->next) {
        if (thread->top && thread->top->code == code) thread_charge(thread, now);
        size_t kept = 0, count = height(thread);
        int pushed = 0;
        for (Entry *entry = thread->entries; entry < thread->entries + count; entry++) {
            if (entry->code == code) {
                if (run.paused) end_span(entry, now);
                ranges_end(&entry->range);
                pushed += entry->pushed;
                continue;
            }
            /* NVTX pops in order: a range beneath another waits for that one. */
            entry->pushed += pushed;
            pushed = 0;
            thread->entries[kept++] = *entry;
        }
        if (kept == count) continue;
        thread->top = kept ? &thread->entries[kept - 1] : NULL;
        thread->owed_pops += pushed;
        if (thread == current) ranges_settle(thread);
        thread_publish(thread);
    }
}

void stacks_close(Ticks now)
{
    for (Thread *thread = run.threads; thread; thread = thread->next) {
        thread_charge(thread, now);
        while (thread->top) pop(thread, RETURNS, now);
        thread_publish(thread);
    }
    ranges_settle(run.owner);
    suspensions_close(now);
    passes_close(now);
}

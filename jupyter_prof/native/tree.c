/* The call tree, and the cuts that split its costs in time. Steps are chosen from the cuts after the run. */
#include "recorder.h"

/* What a context takes besides itself: its place in run.contexts, and in run.callees, which is at least half empty. */
#define CONTEXT_UPKEEP (sizeof(Context *) + 4 * sizeof(MapSlot))

static int node_count_of(const Code *code) { return code->plan.probe_count + code->plan.loop_count + 1; }

static Context *add_context(Thread *thread, Node *caller, Code *code)
{
    int count = node_count_of(code);
    Context *context = calloc(1, sizeof(Context) + (size_t)count * sizeof(Node));
    Context **slot = context ? PUSH(run.contexts, Context *) : NULL;
    if (!slot) {
        free(context);
        return run_fail(OUT_OF_MEMORY);
    }
    *slot = context;
    tree_take_room(sizeof(Context) + (size_t)count * sizeof(Node) + CONTEXT_UPKEEP);
    context->caller = caller;
    context->code = code;
    context->thread = thread;
    for (int index = 0; index < count; index++) {
        context->nodes[index].context = context;
        context->nodes[index].id = run.node_count++;
    }
    return context;
}

static bool repeats_a_caller(const Node *node)
{
    const Context *context = node->context;
    for (const Node *above = context->caller; above; above = above->context->caller)
        if (above->context->code == context->code && above - above->context->nodes == node - context->nodes)
            return true;
    return false;
}

void tree_take_room(size_t bytes)
{
    run.tree_bytes += bytes;
    run.is_tree_full = run.tree_bytes > run.room.tree_bytes;
}

static Context *find_callee(Thread *thread, Node *caller, Code *code, bool *is_worth_keeping)
{
    /* A calling line is on a path once, so recursion of any depth needs few nodes and counts its time once. */
    if (caller && repeats_a_caller(caller)) return tree_enter(thread, caller->context->caller, code);
    /* The last quarter of the room is for functions that have not been seen yet. */
    if (caller && run.tree_bytes > run.room.tree_bytes - run.room.tree_bytes / 4) {
        run.is_tree_flat = true;
        *is_worth_keeping = false;
        return tree_enter(thread, NULL, code);
    }
    if (!run.is_tree_full || code->is_cell) return add_context(thread, caller, code);
    code->was_missed = true;
    return NULL;
}

/* NULL where there is no room for it. */
Context *tree_enter(Thread *thread, Node *caller, Code *code)
{
    Node *owner = caller ? caller : &thread->roots;
    if (owner->callee && owner->callee->code == code) return owner->callee;
    uint64_t key = (uint64_t)(uint32_t)owner->id << 32 | (uint32_t)(code->id + 1);
    Context *context = (Context *)map_get(&run.callees, key);
    if (!context) {
        bool is_worth_keeping = true;
        if (!(context = find_callee(thread, caller, code, &is_worth_keeping))) return NULL;
        if (is_worth_keeping && !map_set(&run.callees, key, (uintptr_t)context)) return run_fail(OUT_OF_MEMORY);
    }
    return owner->callee = context;
}

/* The same line, on a path that starts at its task. Tasks wait side by side, and the line that runs their event loop
 * must not be given the sum. */
Node *tree_within_task(Node *node)
{
    Context *context = node->context;
    if (!context->within_task) {
        Node *caller = context->caller;
        bool is_awaited = caller && caller->context->code->object->co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR);
        context->within_task = tree_enter(context->thread, is_awaited ? tree_within_task(caller) : NULL, context->code);
    }
    return context->within_task ? &context->within_task->nodes[node - context->nodes] : node;
}

void tree_mark_dirty(Node *node)
{
    Node **slot = PUSH(run.dirty, Node *);
    if (!slot) {
        run_fail(OUT_OF_MEMORY);
        return;
    }
    *slot = node;
    node->is_dirty = true;
}

void tree_add_interval(Node *node, Ticks start, Ticks end, Ticks wait)
{
    if (run.paused) return;
    if (start >= run.last_cut) {
        node->time += end - start;
        node->wait += wait;
        touch(node);
        return;
    }
    /* It began before the last cut, so it is shared out over the steps later. */
    IntervalRow *row = PUSH(run.intervals, IntervalRow);
    if (row) *row = (IntervalRow){start, end, end - start, wait, node->id, false};
    else run_fail(OUT_OF_MEMORY);
    fold_if(step_bytes() > run.fold_at.step_bytes);
}

/* The cutting thread must be charged before, and must touch its node after. */
CutRow *tree_cut(Ticks now, int loop, int kind, bool by_owner)
{
    EACH(Node *, each, run.dirty) {
        Node *node = *each;
        if ((node->count || node->time) && !run.paused) {
            CostRow *row = PUSH(run.costs, CostRow);
            if (!row) return run_fail(OUT_OF_MEMORY);
            *row = (CostRow){node->id, node->count, node->time, node->wait};
        }
        node->count = node->time = node->wait = 0;
        node->is_dirty = false;
    }
    run.dirty.length = 0;
    run.last_cut = now = Py_MAX(now, run.last_cut);
    CutRow *cut = PUSH(run.cuts, CutRow);
    if (!cut) return run_fail(OUT_OF_MEMORY);
    *cut = (CutRow){now, run.overhead, (int64_t)run.costs.length, 0, 1, 0, loop, (int16_t)kind, by_owner, false};
    fold_if(step_bytes() > run.fold_at.step_bytes);
    return cut;
}

size_t cuts_until(Ticks time)
{
    size_t low = 0, high = run.cuts.length;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ITEM(run.cuts, CutRow, middle).time <= time) low = middle + 1;
        else high = middle;
    }
    return low;
}

void tree_clear(void)
{
    EACH(Context *, context, run.contexts) free(*context);
    map_clear(&run.callees);
    Vector *vectors[] = {&run.contexts, &run.dirty, &run.costs, &run.intervals, &run.cuts, &run.switches, &run.trail};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(vectors); index++) vector_clear(vectors[index]);
}

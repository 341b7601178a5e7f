/* The call tree, and the cuts that split its costs in time. Steps are chosen from the cuts after the run. */
#include "recorder.h"

#define MOST_NODES 2000000

typedef struct Link {
    Context *context;
    struct Link *next;
} Link;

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

static Context *link_callee(Thread *thread, Node *caller, Code *code)
{
    Context *context;
    if (caller && repeats_a_caller(caller)) {
        /* A calling line is on a path once, so recursion of any depth needs few nodes and counts its time once. */
        context = tree_enter(thread, caller->context->caller, code);
    }
    else if (caller && run.node_count > MOST_NODES) {
        run.is_tree_full = true;
        return tree_enter(thread, NULL, code);
    }
    else {
        context = add_context(thread, caller, code);
    }
    Link *link = context ? malloc(sizeof(Link)) : NULL;
    if (!link) return run_fail(OUT_OF_MEMORY);
    Node *owner = caller ? caller : &thread->roots;
    *link = (Link){context, owner->callees};
    owner->callees = link;
    return context;
}

Context *tree_enter(Thread *thread, Node *caller, Code *code)
{
    for (Link *link = (caller ? caller : &thread->roots)->callees; link; link = link->next)
        if (link->context->code == code) return link->context;
    return link_callee(thread, caller, code);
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
    if (row) *row = (IntervalRow){node->id, start, end, wait};
    else run_fail(OUT_OF_MEMORY);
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
    *cut = (CutRow){now, run.overhead, (int64_t)run.costs.length, 0, loop, (int16_t)kind, by_owner};
    return cut;
}

static void free_links(Node *node)
{
    while (node->callees) {
        Link *link = node->callees;
        node->callees = link->next;
        free(link);
    }
}

/* It reads the threads and the codes, so they are cleared after it. */
void tree_clear(void)
{
    for (Thread *thread = run.threads; thread; thread = thread->next) free_links(&thread->roots);
    EACH(Context *, context, run.contexts) {
        for (int index = 0; index < node_count_of((*context)->code); index++) free_links(&(*context)->nodes[index]);
        free(*context);
    }
    Vector *vectors[] = {&run.contexts, &run.dirty, &run.costs, &run.intervals, &run.cuts, &run.switches, &run.trail};
    for (size_t index = 0; index < Py_ARRAY_LENGTH(vectors); index++) vector_clear(vectors[index]);
}

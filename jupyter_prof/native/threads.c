/* One record for each thread that the hooks have seen, and the split of its time into running and waiting. */
#include "recorder.h"

/* Beyond so many, or once half of the tree's room is used, a new thread takes over the record of one that has ended. */
#define MOST_THREADS 1000

static bool has_ended(const Thread *thread)
{
    if (thread->top || thread == run.owner) return false;
    for (PyThreadState *state = first_thread_state(); state; state = PyThreadState_Next(state))
        if (state->id == thread->state_id) return false;
    return true;
}

static Thread *ended_thread(void)
{
    if (run.thread_count < MOST_THREADS && run.tree_bytes < run.room.tree_bytes / 2) return NULL;
    for (int tries = Py_MIN(run.thread_count, 16); tries--;) {
        Thread *thread = run.next_to_share ? run.next_to_share : run.threads;
        run.next_to_share = thread->next;
        if (has_ended(thread)) return thread;
    }
    return NULL;
}

static Thread *add_thread(PyThreadState *state)
{
    Thread *thread = ended_thread();
    bool is_new = !thread;
    if (is_new && !(thread = calloc(1, sizeof(Thread)))) return run_fail(OUT_OF_MEMORY);
    thread->state_id = state->id;
    thread->ident = state->thread_id;
    thread->native_id = state->native_thread_id;
    thread->since = thread->wall_baseline = clock_now();
    thread->cpu_baseline = thread_cpu_time(thread->native_id);
    if (!is_new) {
        thread->is_dormant = thread->callee_awaits = false;
        thread->owed_pops = 0;
#if !HAS_MONITORING
        thread->scope = (Scope){0};
        thread->chained = NULL;
        thread->reached_asleep = NULL;
#endif
        run.shared_threads++;
        return thread;
    }
    thread->next = run.threads;
    thread->index = run.thread_count++;
    thread->roots.id = -run.thread_count;
    tree_take_room(sizeof(Thread) + 16 * sizeof(Entry));
    run.threads = thread; /* Published to the sampler. The list only grows, at its head. */
    return thread;
}

Thread *thread_look_up(PyThreadState *state)
{
    Thread **cached = &run.cached_threads[state->id % CACHED_THREADS], *thread = *cached;
    if (!thread || thread->state_id != state->id)
        for (thread = run.threads; thread && thread->state_id != state->id;) thread = thread->next;
    if (!thread && !(thread = add_thread(state))) return NULL;
    return run.recent = *cached = thread;
}

/* Reading the processor clock is a system call, so short intervals are taken to be all running time. */
static Ticks waited(Thread *thread, Ticks spent, Ticks now)
{
    if (spent <= run.long_interval) return 0;
    Ticks cpu = thread_cpu_time(thread->native_id), wait = 0;
    if (cpu >= 0 && thread->cpu_baseline >= 0) wait = (now - thread->wall_baseline) - (cpu - thread->cpu_baseline);
    thread->wall_baseline = now;
    thread->cpu_baseline = cpu;
    return Py_MAX(0, Py_MIN(wait, spent));
}

void thread_charge_slowly(Thread *thread, Ticks now)
{
    Node *node = thread_node(thread);
    Ticks since = thread->since;
    if (now < since) return;
    Ticks wait = waited(thread, now - since, now);
    if (node && !thread->is_dormant) tree_add_interval(node, since, now, wait);
    if (node) touch(node);
    thread->is_dormant = false;
    thread->since = now;
}

void threads_clear(void)
{
    while (run.threads) {
        Thread *thread = run.threads;
        run.threads = thread->next;
        Py_XDECREF(thread->name);
        free(thread->entries);
        free(thread);
    }
    run.owner = run.recent = NULL;
}

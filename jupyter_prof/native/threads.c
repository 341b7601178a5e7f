/* One record for each thread that the hooks have seen, and the split of its time into running and waiting. */
#include "recorder.h"

Thread *thread_look_up(PyThreadState *state)
{
    Thread *thread = run.threads;
    while (thread && thread->state_id != state->id) thread = thread->next;
    if (thread) return run.recent = thread;
    if (!(thread = calloc(1, sizeof(Thread)))) return run_fail(OUT_OF_MEMORY);
    thread->next = run.threads;
    thread->state_id = state->id;
    thread->ident = state->thread_id;
    thread->native_id = state->native_thread_id;
    thread->index = run.thread_count++;
    thread->since = thread->wall_baseline = clock_now();
    thread->cpu_baseline = thread_cpu_time(thread->native_id);
    run.threads = thread; /* Published to the sampler. The list only grows, at its head. */
    return run.recent = thread;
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

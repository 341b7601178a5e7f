/* When each line ran, so that what another tool timed can be joined to it. Kept only where a backend asks. */
#include "recorder.h"

/* Called before the thread is charged. A thread's rows are in order, and never overlap. */
void trail_extend(Thread *thread, Ticks now)
{
    const Node *node = thread_node(thread);
    if (!node || now <= thread->since || run.paused) return;
    TrailRow *last = thread->trail_end ? &ITEM(run.trail, TrailRow, thread->trail_end - 1) : NULL;
    if (last && last->node == node->id && last->end == thread->since) {
        last->end = now;
        return;
    }
    TrailRow *row = run.trail.length < run.room.trail_rows ? PUSH(run.trail, TrailRow) : NULL;
    if (!row) {
        run.keeps_trail = false;
        run.trail_lost_since = thread->since;
        return;
    }
    *row = (TrailRow){thread->since, now, node->id, thread->index};
    thread->trail_end = run.trail.length;
}

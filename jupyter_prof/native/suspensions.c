/* What a generator or coroutine keeps while it is suspended, by the address of its frame. */
#include "recorder.h"

typedef struct {
    Entry entry; /* Without a code it is unused. */
    Ticks since;
    Node *waiting_at; /* Only for the innermost `await`: the callers get its time through the tree. */
} Suspension;

/* A slot is reused with its address, so the table grows only with the number of generators alive at once. */
static Map suspensions;

static void release(Suspension *suspension, Ticks end)
{
    if (!suspension->entry.code) return;
    if (suspension->entry.span >= 0) ITEM(run.spans, SpanRow, suspension->entry.span).end = end;
    ranges_end(&suspension->entry.range);
    suspension->entry.code = NULL;
}

/* Takes over the entry's range. */
void suspension_begin(Thread *thread, Entry *entry, Departure how, Ticks now)
{
    if (how != AWAITS && !entry->range && !entry->fetching) return;
    Suspension *suspension = (Suspension *)map_get(&suspensions, (uintptr_t)entry->frame);
    if (!suspension) {
        suspension = calloc(1, sizeof(Suspension));
        if (!suspension || !map_set(&suspensions, (uintptr_t)entry->frame, (uintptr_t)suspension)) {
            free(suspension);
            run_fail(OUT_OF_MEMORY);
            return;
        }
    }
    release(suspension, suspension->since);
    bool is_innermost = how == AWAITS && !thread->callee_awaits;
    *suspension = (Suspension){*entry, now, is_innermost ? tree_within_task(entry->node) : NULL};
    entry->range = NULL;
}

static void add_wait(Suspension *suspension, Ticks now)
{
    if (suspension->waiting_at && now > suspension->since)
        tree_add_interval(suspension->waiting_at, suspension->since, now, now - suspension->since);
}

void suspension_end(Entry *entry, bool is_call, Ticks now)
{
    Suspension *suspension = (Suspension *)map_get(&suspensions, (uintptr_t)entry->frame);
    if (!suspension || !suspension->entry.code) return;
    if (is_call || suspension->entry.code != entry->code) {
        /* From 3.12 a generator can be closed without an event. This is a new one in its place. */
        release(suspension, suspension->since);
        return;
    }
    add_wait(suspension, now);
    if (suspension->entry.code->object->co_flags & CO_COROUTINE) entry->lane = suspension->entry.lane;
    entry->span = suspension->entry.span;
    entry->range = suspension->entry.range;
    entry->fetching = suspension->entry.fetching;
    /* An exception that is thrown in resumes it at a handler, which may lie outside the loop that it was in. */
    entry->loop = suspension->entry.loop;
    suspension->entry.code = NULL;
}

/* It goes on where it is not watched. So does a library's coroutine that is cancelled: that skips the cell's frame. */
void suspension_abandon(Frame *frame, Ticks now)
{
    Suspension *suspension = (Suspension *)map_get(&suspensions, (uintptr_t)frame);
    if (!suspension || !suspension->entry.code || suspension->entry.code->object != frame_code(frame)) return;
    add_wait(suspension, now);
    release(suspension, now);
}

static Suspension *in_slot(size_t index)
{
    Suspension *suspension = (Suspension *)suspensions.slots[index].value;
    return suspension && suspension->entry.code ? suspension : NULL;
}

void suspensions_charge(Ticks now)
{
    for (size_t index = 0; suspensions.slots && index <= suspensions.mask; index++) {
        Suspension *suspension = in_slot(index);
        if (!suspension || !suspension->waiting_at || !code_is_live(suspension->entry.code)) continue;
        add_wait(suspension, now);
        suspension->since = now;
    }
}

/* Resting code can finish unseen, and must not be taken to be waiting still when it wakes. */
void suspensions_forget(Code *code, Ticks now)
{
    for (size_t index = 0; suspensions.slots && index <= suspensions.mask; index++)
        if (in_slot(index) && in_slot(index)->entry.code == code) release(in_slot(index), now);
}

void suspensions_visit(void (*visit)(Entry *, void *), void *context)
{
    for (size_t index = 0; suspensions.slots && index <= suspensions.mask; index++)
        if (in_slot(index)) visit(&in_slot(index)->entry, context);
}

void suspensions_close(Ticks now)
{
    for (size_t index = 0; suspensions.slots && index <= suspensions.mask; index++) {
        Suspension *suspension = (Suspension *)suspensions.slots[index].value;
        if (!suspension) continue;
        bool is_current = suspension->entry.code && code_is_live(suspension->entry.code);
        if (is_current) add_wait(suspension, now);
        release(suspension, is_current ? now : 0);
        free(suspension);
    }
    map_clear(&suspensions);
}

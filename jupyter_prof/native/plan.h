/* Where a code object is watched: its loops, and the probes at which the recorder needs an event. */
#pragma once

#include "interpreter.h"
#include "system.h"

/* Detail only falls, but for what a pause took. Coming back would put a periodic cost into the steps. */
typedef enum {
    TRACED,
    OUTLINED, /* Lines are left to the sampler; calls or passes are still marked. */
    RETIRED,
} Detail;

/* What the budget switches off as one: a loop, or a function's lines outside its loops. */
typedef struct {
    Detail detail;
    Detail kept; /* The same, apart from pauses. */
    Ticks cost, since; /* Of its events since the budget last looked at it. */
} Unit;

/* On 3.11, what the frame evaluator costs in unwatched calls from one function or loop. */
typedef struct {
    Unit unit;
    Ticks paid_while_traced;
    struct Code *leads_to; /* The watched code that was last reached through it. */
} Shade;

typedef struct Loop {
    Unit unit;
    Shade shade;
    struct Code *code;
    struct Loop *parent; /* Its iterator is on the value stack wherever this loop runs. */
    struct Loop *around; /* In whose body it is written. On a path that ends in `break`, that is not its parent. */
    int nesting;
    int line;
    int iterator_slot; /* Negative unless this is a plain `for`. */
    bool is_comprehension;
    bool can_leave_early; /* By `break`, `return` or `raise`. */
    bool is_training; /* A framework's, whose steps come before those of any loop around it. It has no code. */

    /* Kept by passes.c. */
    int id;
    bool is_requested, is_muted, is_running;
    bool is_shared; /* It was entered while it was running. */
    bool is_folded; /* Some of its cuts are gone. */
    int64_t passes, entries, stride, marked, cut_limit;
    size_t pending_cut;
    Ticks entered_at, busy;

    /* Kept by budget.c. */
    bool skips_fetch; /* Its items take no time to fetch, so a pass is marked only where its body starts. */
    struct {
        int64_t passes, entries;
        double credit;
    } forecast; /* How things stood at the last one. */
} Loop;

enum {
    PROBE_FIRST = 1,
    PROBE_RESUMES = 2,
    PROBE_RETURNS = 4,
    PROBE_YIELDS = 8,
    PROBE_AWAITS = 16,
    PROBE_BORDER = 32, /* It can be reached from another loop. */
    PROBE_LINE = 64,

    PROBE_LEAVES = PROBE_RETURNS | PROBE_YIELDS | PROBE_AWAITS,
    PROBE_OUTLINE = PROBE_FIRST | PROBE_RESUMES | PROBE_LEAVES,
};

typedef struct {
    int offset, line;
    uint8_t flags;
    bool is_live;
    /* On 3.11 a line event comes only for a new line or a backward jump. These say what else lies ahead. */
    bool precedes_silent_probe, precedes_call;
    bool is_last; /* No probe can follow it, so 3.11 need not trace the rest of the call. */
    int patience; /* How many more calls from here are looked at for a function to name. */
    Unit *unit;
    Loop *loop; /* The innermost that holds it. */
    Loop *fetch_for; /* Here that loop starts to fetch an item or to test its condition. */
    Loop *pass_of; /* Here that loop has decided on another pass. */
} Probe;

typedef struct {
    Probe *probes;
    int probe_count;
    Loop *loops; /* Parents come first. */
    int loop_count;
    int *covering; /* For each code unit, the last probe at or before it; the first probe in the prologue. */
    int units;
} Plan;

/* The caller clears the plan, also after a failure. */
bool plan_make(Plan *plan, PyCodeObject *code);
void plan_clear(Plan *plan);

static inline Probe *probe_covering(const Plan *plan, Py_ssize_t offset)
{
    return &plan->probes[(size_t)offset < (size_t)plan->units ? plan->covering[offset] : 0];
}

static inline bool loop_holds(const Loop *outer, const Loop *inner)
{
    while (inner && inner != outer) inner = inner->parent;
    return inner != NULL;
}

/* The state of the one run that can be in progress, and what each file offers the others.
 *
 * The GIL guards all of it. A hook runs no Python code, so no other thread gets in, no signal handler raises and the
 * user's exception state is untouched. The exceptions are ranges_prepare(), pauses_run_errands() and callouts.c.
 * The sampler reads only what is marked _Atomic here, and what does not change once it is published.
 * What it follows is published by a release, or on arm64 it could see the pointer before the contents.
 */
#pragma once

#include "containers.h"
#include "plan.h"

#include <stdatomic.h>

/* Where the calls of a code object are recorded. */
typedef enum { NOWHERE, UNDER_CELL, UNDER_USER_CODE, EVERYWHERE } Reach;

/* What backends/shared/framework_loops.py wants to hear of a function. It repeats these. */
typedef enum { IN_NOTHING, IN_CALLS, IN_CALLS_AND_EXITS } Interest;

typedef struct Code {
    PyCodeObject *object; /* Strong, so that its address stays its own. */
    int id;
    Reach reach;
    bool is_hidden; /* The profiler's or the shell's. Only -f can have it watched. */
    bool is_cell, is_named, has_lines;
    bool was_missed; /* It ran without its events, so its counts are lower bounds. */
    bool is_armed, tells_exits;
    bool is_framework; /* It is in a file that a framework's loop runs through. */
    Interest interest;
    Vector callers; /* Strong: the unwatched code objects through which watched code first called it. */
    Unit unit;
    Plan plan; /* Made at its first call, and never changed: contexts are laid out by it. */
    Loop *calls_as_steps;
    PyObject *range_attributes;
#if !HAS_MONITORING
    Shade shade;
    bool has_tripwire, has_slept, sets_trace, was_reentered;
    int activations;
    int64_t own_dark_spells, dark_spells_at_check;
#endif
} Code;

/* The call tree. Nodes and contexts never move and live as long as the run. */
typedef struct Node {
    int64_t count;
    Ticks time, wait;
    struct Context *callee; /* The latest. run.callees has them all. */
    struct Context *context;
    int32_t id;
    bool is_dirty; /* It is in run.dirty, to be written out at the next cut. */
} Node;

/* One code object under one calling line, in one thread. */
typedef struct Context {
    Node *caller;
    Code *code;
    struct Thread *thread;
    struct Context *within_task;
    Node nodes[]; /* One for each probe, then one for each loop's passes, then one for the calls. */
} Context;

/* A watched frame that is running. */
typedef struct {
    Frame *frame; /* Only compared, never followed: it may be gone. */
    Code *code;
    Context *context;
    Node *node;
    Loop *loop;
    uint64_t fetching; /* A bit for each nesting level whose loop has begun to fetch. */
    int32_t lane; /* A thread's index, or below zero a task's. */
    int32_t span; /* Or -1. */
    PyObject *range; /* Owned: the id of its NVTX start/end range. */
    int32_t pushed; /* NVTX ranges to pop when it leaves. */
} Entry;

#if !HAS_MONITORING
/* The innermost call that went through the frame evaluator. Outer ones are kept by value on the C stack. */
typedef struct {
    Frame *frame; /* Only compared, never followed: it may be of a greenlet that has ended. */
    Code *code;
    Shade *shade; /* Pays for unwatched calls; none while lines are traced. */
    Code *reached;
    int depth;
    unsigned calls; /* Unwatched ones, at any depth beneath it. */
    bool is_hooked, is_dark;
} Scope;
#endif

typedef struct Thread {
    struct Thread *next;
    _Atomic uint64_t state_id;
    unsigned long native_id, ident;
    int index;
    PyObject *name;

    Entry *entries, *top; /* `top` is NULL for an empty stack. */
    size_t capacity;
    _Atomic(Node *) node; /* It is dirty, or `since` lies before the last cut. */
    _Atomic(Frame *) anchor; /* The frame of `node`. */
    _Atomic bool has_run_watched_code, is_on_errand;
    bool is_dormant; /* It was inside watched code at the start and has not moved since. */
    bool callee_awaits;
    Ticks since, wall_baseline, cpu_baseline;
    int owed_pops;
    size_t trail_end; /* One past its last row in run.trail, or 0. */
    Node roots; /* Only its callee and its id, which is below zero, are used. */
#if !HAS_MONITORING
    Scope scope;
    Py_tracefunc chained;
    const Probe *reached_asleep; /* An Alarm reached it and woke the frame, so its trace event is yet to come. */
#endif
} Thread;

/* The rows that Python reads. backends/tracer/raw.py repeats their layout. */
typedef struct {
    int64_t node, count, time, wait;
} CostRow;
typedef struct {
    int64_t start, end, time, wait;
    int32_t node, is_settled; /* As in a cut. */
} IntervalRow;
typedef struct {
    int64_t start, end;
    int32_t code, lane;
} SpanRow;
typedef struct {
    int64_t time, overhead, costs_before, pass;
    /* For a cut that opens a step: how many steps there are up to the next such cut, and the longest of them. */
    uint32_t count;
    float longest;
    int32_t loop;
    int16_t kind;
    bool by_owner;
    bool is_settled; /* A fold has been over the costs before it, and has dropped those of pauses. */
} CutRow;
typedef struct {
    int64_t start, end;
} CollectionRow;
typedef struct {
    int64_t time, reasons;
} SwitchRow;
typedef struct {
    int64_t start, end;
    int32_t node, thread;
} TrailRow;

/* LOOP_ENTER and LOOP_WITHDRAW make no cut. CUT_PART is where a snapshot ended. */
enum { CUT_FETCH, CUT_PASS, CUT_EXIT, CUT_MARK, CUT_BREAK, LOOP_ENTER, LOOP_WITHDRAW, CUT_PART };
enum { PAUSED_BY_SCHEDULE = 1, PAUSED_BY_USER = 2, PAUSED_OFF_CLOCK = 4 };

/* How much each part of the recording may hold. */
typedef struct {
    size_t step_bytes, spans, trail_rows, tree_bytes, code_bytes;
} Room;

#define CACHED_THREADS 256

typedef struct {
    bool is_active;
    bool is_exact, has_lines, has_spans, traces_libraries, keeps_trail;
    bool shares_cores; /* With other workers, so that the sampler takes its time from the user's code. */
    uint64_t generation; /* Tells whoever outlives a run that its pointers are dead. */
    const char *failure;

    /* Owned. The sets can grow during the run. */
    PyObject *library_prefixes, *hidden_prefixes, *measured_prefixes, *cell_files, *mentions, *threads_by_ident;
    PyObject *step_file;
    int step_first_line, step_last_line;
    bool step_is_requested;

    Map code_table, callees;
    Vector spare_codes; /* Of code that is gone. They stay allocated, since a scope on 3.11 may still point into one. */
    Vector codes, loops, contexts, dirty;
    _Atomic(Thread *) threads;
    Thread *owner, *recent, *next_to_share, *cached_threads[CACHED_THREADS];
    Frame *floor; /* The owner's frames from here outwards are not the profiled code's. */
    PyCodeObject *floor_code;
    int code_count, thread_count, node_count, task_count;

    _Atomic int paused; /* The reasons. */
    _Atomic uint32_t pause_edges; /* Pauses begun plus pauses ended. The NVTX listener reads it, from any thread. */
    bool is_resting; /* A pause has taken detail that is not back yet. */
    bool has_errands, must_wake, is_telling;
    uint64_t wakings;

    Vector costs, intervals, spans, cuts, collections, switches, trail;
    Room room, fold_at;
    size_t tree_bytes, code_bytes;
    int64_t dropped_spans, shared_threads;
    bool must_fold;
    bool is_tree_flat, is_tree_full; /* New call paths start at their function. They are not recorded at all. */
    Ticks folding_time;
    Ticks start, last_cut, last_cell_exit, long_interval, trail_lost_since;
    _Atomic Ticks first_retirement;

    Ticks overhead, fuse, probe_cost, call_cost, cut_cost;
#if !HAS_MONITORING
    Ticks unwatched_call_cost;
    bool is_evaluating;
#endif
} Run;

extern Run run;

/* Stops the recording and keeps what there is. Returns NULL, for the convenience of callers. */
void *run_fail(const char *reason);
#define OUT_OF_MEMORY "the recorder ran out of memory"

/* For after Python code, which can end the run of this generation. */
static inline bool run_goes_on(uint64_t generation) { return generation == run.generation && run.is_active; }

/* codes.c */
Code *code_add(PyCodeObject *object, PyObject *globals);
Code code_judged_by(PyObject *file);
bool code_make_plan(Code *code);
void code_refresh(Code *code);
void code_measure(PyCodeObject *object);
void code_name(PyCodeObject *object);
void code_mark_steps(PyCodeObject *object);
void code_take_as_cell(Code *code);
/* Lets go of library code that nothing else refers to. It can run Python code. */
void codes_sweep(void);
void codes_clear(void);

static inline Code *code_find(PyCodeObject *object) { return (Code *)map_get(&run.code_table, (uintptr_t)object); }
static inline bool code_is_live(const Code *code) { return code->reach != NOWHERE && code->unit.detail != RETIRED; }
static inline bool code_is_module(const Code *code) { return !(code->object->co_flags & CO_OPTIMIZED); }

static inline Code *code_of(Frame *frame)
{
    Code *code = code_find(frame_code(frame));
    return code ? code : code_add(frame_code(frame), frame->f_globals);
}

/* naming.c: returns whether calls from this probe are still worth a look. */
bool name_callee(Probe *probe, PyObject *callable);

/* tree.c */
Context *tree_enter(Thread *thread, Node *caller, Code *code);
Node *tree_within_task(Node *node);
void tree_mark_dirty(Node *node);
void tree_add_interval(Node *node, Ticks start, Ticks end, Ticks wait);
CutRow *tree_cut(Ticks now, int loop, int kind, bool by_owner);
/* How many cuts there are up to this time. */
size_t cuts_until(Ticks time);
void tree_take_room(size_t bytes);
void tree_clear(void);

static inline void touch(Node *node)
{
    if (!node->is_dirty) tree_mark_dirty(node);
}

static inline bool cut_opens_step(const CutRow *cut) { return cut->kind == CUT_PASS || cut->kind == CUT_MARK; }

/* Marks share the markers' loop with the passes of steps(), but are other steps. Their series is after the loops'. */
static inline size_t series_of(const CutRow *cut)
{
    return cut->kind == CUT_MARK ? run.loops.length : (size_t)cut->loop;
}

/* folding.c, with fold_steps.c, fold_choice.c and fold_spans.c */
void folding_prepare(double buffer_bytes);
/* It moves cuts, costs and spans. It returns as pauses_run_errands() does. */
bool folding_run(void);
void steps_fold(size_t wanted_bytes);
/* Of the first `old` cuts, with about `most` for each loop. False without memory. */
bool steps_choose(size_t old, int64_t most, bool *is_kept);
void collections_fold(void);
void spans_fold(void);

static inline size_t step_bytes(void)
{
    return run.costs.length * sizeof(CostRow) + run.cuts.length * sizeof(CutRow) +
           run.intervals.length * sizeof(IntervalRow) + run.switches.length * sizeof(SwitchRow);
}

static inline void fold_if(bool is_over)
{
    if (unlikely(is_over)) run.must_fold = run.has_errands = true;
}

/* trail.c */
void trail_extend(Thread *thread, Ticks now);

/* threads.c */
Thread *thread_look_up(PyThreadState *state);
void thread_charge_slowly(Thread *thread, Ticks now);
void threads_clear(void);

static inline Thread *thread_of(PyThreadState *state)
{
    return run.recent->state_id == state->id ? run.recent : thread_look_up(state);
}

static inline Node *thread_node(Thread *thread) { return atomic_load_explicit(&thread->node, memory_order_relaxed); }

/* Gives the time since the thread's last event to the line that it was on. */
static inline void thread_charge(Thread *thread, Ticks now)
{
    Node *node = thread_node(thread);
    Ticks spent = now - thread->since;
    if (unlikely(run.keeps_trail)) trail_extend(thread, now);
    if (unlikely((uint64_t)spent > (uint64_t)run.long_interval || thread->since < run.last_cut)) {
        thread_charge_slowly(thread, now);
        return;
    }
    if (node) node->time += spent;
    thread->since = now;
}

/* To be called after a charge, whenever the top of the stack or its line has changed. */
static inline void thread_publish(Thread *thread)
{
    Entry *top = thread->top;
    if (top) touch(top->node);
    atomic_store_explicit(&thread->node, top ? top->node : NULL, memory_order_release);
    atomic_store_explicit(&thread->anchor, top ? top->frame : NULL, memory_order_relaxed);
}

/* stack.c */
typedef enum { RETURNS, YIELDS, AWAITS } Departure;
Entry *stack_enter(Thread *thread, Frame *frame, Code *code, bool is_call, Ticks now);
void stack_leave(Thread *thread, Frame *frame, Departure how, Ticks now);
void stack_adopt(Thread *thread, Frame *frame);
void stacks_forget(Code *code, Thread *current, Ticks now);
void stacks_close(Ticks now);

static inline bool is_floor(const Frame *frame) { return frame == run.floor && frame_code(frame) == run.floor_code; }

static inline bool is_on_top(const Thread *thread, const Frame *frame)
{
    return thread->top && thread->top->frame == frame && thread->top->code->object == frame_code(frame);
}

/* suspensions.c */
void suspension_begin(Thread *thread, Entry *entry, Departure how, Ticks now);
void suspension_end(Entry *entry, bool is_call, Ticks now);
void suspension_abandon(Frame *frame, Ticks now);
void suspensions_charge(Ticks now);
void suspensions_forget(Code *code, Ticks now);
void suspensions_visit(void (*visit)(Entry *, void *), void *context);
void suspensions_close(Ticks now);

/* passes.c */
#define NO_CUT SIZE_MAX
bool loop_register(Loop *loop, Code *code);
void passes_cross(Thread *thread, Entry *entry, Probe *probe, Ticks now);
void passes_fetch(Thread *thread, Loop *loop, bool is_first, Ticks now);
void passes_confirm(Thread *thread, Loop *loop, Ticks now);
void passes_mark(Thread *thread, Loop *loop, int kind, Ticks now);
void passes_close(Ticks now);
void passes_exit(Thread *thread, Loop *from, Loop *to, Ticks now);

/* live_steps.c */
#define RECENT_STEPS 40
typedef struct {
    Loop *followed;
    Loop *awaited; /* Its next pass opens the step that step() has begun. */
    Loop markers;
    bool is_fixed, has_switched;
    int64_t count;
    Ticks starts[RECENT_STEPS + 1];
    PyObject *range;

    PyObject *listener; /* Owned. _native.pyi describes it, and the plan that it returns. */
    int64_t announced, next_call;
    bool is_due, is_scheduled, skips_this, skips_next;
    bool has_left; /* The listener is yet to hear that the followed loop has ended. */
    bool awaits_plan; /* Another loop has come to be followed. Its step is recorded until the listener has spoken. */
} LiveSteps;
extern LiveSteps live_steps;
void live_steps_consider(Loop *loop, Ticks now);
void live_steps_begin(int64_t number, Ticks now);
void live_steps_end(void);
int64_t live_steps_current(void);
void live_steps_announce(int64_t number, Ticks now);
void live_steps_leave(Ticks now);
void live_steps_withdraw_fetch(Ticks now);
void live_steps_take_plan(PyObject *plan, Ticks now);
void live_steps_mark(Thread *thread, int kind, Ticks now);

/* pauses.c */
void pauses_settle(Ticks now);
void pauses_switch(int reason, bool is_on, Ticks now);
/* Runs Python code. After false the run is over, and the caller's pointers into it are dead. */
bool pauses_run_errands(Thread *thread);

/* callouts.c */
#define MOST_FRAMEWORK_LOOPS 16
typedef struct {
    PyObject *files, *on_call, *on_exit, *synchronize; /* Owned, or NULL. _native.pyi describes them. */
    PyObject *told_code, *told_listener, *errand; /* The same. */
    Loop loops[MOST_FRAMEWORK_LOOPS];
    int loop_count;
    Thread *looping; /* It runs one of them, or NULL. */
} Callouts;
extern Callouts callouts;
/* No hook fires inside, and the exception state is kept. Returns a new reference, or NULL for an error. */
PyObject *callout(PyObject *function, PyObject *const *arguments, size_t count);
bool is_framework_file(PyObject *file);
void callouts_clear(void);
/* Any thread that holds the GIL may ask. The main thread runs it, unless that is in a hook or in compiled code. */
void callouts_interject(PyObject *errand);
/* These four run Python code, and return as pauses_run_errands() does. */
bool callouts_tell_subject(Frame *frame, bool is_call);
bool callouts_tell_call(Code *code, Frame *frame);
bool callouts_tell_exit(Code *code, bool has_raised);
bool callouts_synchronize(Thread *thread, Unit *unit);

static inline bool is_told(const Code *code) { return (PyObject *)code->object == callouts.told_code; }

/* To be called before the thread is charged, so that the wait goes to the line that is ending. */
static inline bool wait_for_devices(Thread *thread, Unit *unit)
{
    return !unlikely(callouts.synchronize) || callouts_synchronize(thread, unit);
}

/* budget.c */
void budget_start(bool may_retire, Ticks now);
void budget_set_fuse(void);
void budget_excuse(Ticks overhead);
void budget_skip(Unit *unit, Ticks overhead);
void budget_lower(Unit *unit, Detail detail, Ticks now);
void budget_wake(Ticks now);
bool budget_would_lose_schedule(const Code *code, const Loop *loop);
/* At a pass of a loop in this running frame. */
void budget_forecast(Loop *loop, Frame *frame, Ticks now);
bool budget_is_strained_by(Unit *unit, double share, Ticks now);
bool budget_is_worth_lines(Ticks cost, Ticks now);
void budget_review(Thread *thread, Code *code, Loop *loop, Ticks now);
void budget_lower_loop(Loop *loop, Detail detail, Ticks now);

/* ranges.c */
extern bool ranges_are_on;
void ranges_start(PyObject *emitter);
bool ranges_prepare(Code *code);
void ranges_open(Thread *thread, Entry *entry);
void ranges_close(Thread *thread, Entry *entry);
void ranges_settle(Thread *thread);
PyObject *ranges_open_step(int64_t number);
void ranges_end(PyObject **range);
void ranges_stop(void);

/* hooks_monitoring.c, or install_311.c */
int hooks_initialize(void);
int hooks_install(void);
void hooks_watch(Code *code);
bool hooks_evaluate_with(_PyFrameEvalFunction function);
/* For a listener to calls that comes while the thread is dark. */
void hooks_see_all_calls(void);
void hooks_pause(void);
void hooks_resume(bool has_rested);
void hooks_remove(void);
void hooks_attach(PyThreadState *state, Thread *thread);
#if !HAS_MONITORING
void hooks_meet(Code *code);
extern PyTypeObject alarm_type;
#endif

/* The one thing that both kinds of hook do at a probe. The entry is the top of the stack, and is charged. */
static inline void reach_probe(Thread *thread, Entry *entry, Probe *probe, Ticks now)
{
    Node *node = &entry->context->nodes[probe - entry->code->plan.probes];
    if (probe->loop != entry->loop || probe->fetch_for || probe->pass_of) passes_cross(thread, entry, probe, now);
    node->count++;
    touch(node);
    entry->node = node;
    atomic_store_explicit(&thread->node, node, memory_order_release);
}

/* May retire the code and so take its entries off the stack: call it last. */
static inline void pay(Thread *thread, Code *code, Unit *unit, Ticks cost, Ticks now)
{
    run.overhead += cost;
    if (unlikely((unit->cost += cost) > run.fuse))
        budget_review(thread, code, unit == &code->unit ? NULL : (Loop *)unit, now);
}

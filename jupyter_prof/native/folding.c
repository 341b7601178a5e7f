/* Keeps the recorder within its buffer. Whatever passes its share asks for a fold, which the hook leaves to its end.
 *
 * The clock stands meanwhile, or the fold would look like a slow step. */
#include "recorder.h"
#include "sampler.h"

/* Of the buffer. The rest is for what Python keeps: see contract/buffer.py. */
#define SHARE_FOR_STEPS 0.30
#define SHARE_FOR_TIMELINE 0.40
#define SHARE_FOR_TRAIL 0.18 /* Out of the timeline's. */
#define SHARE_FOR_TREE 0.10
#define SHARE_FOR_CODES 0.02
#define SHARE_FOR_SAMPLES 0.04
#define SHARE_FOR_STACKS 0.04

void folding_prepare(double buffer_bytes)
{
    double for_trail = run.keeps_trail ? SHARE_FOR_TRAIL : 0;
    run.room = (Room){.step_bytes = (size_t)(buffer_bytes * SHARE_FOR_STEPS),
                      .spans = (size_t)Py_MIN(buffer_bytes * (SHARE_FOR_TIMELINE - for_trail) / sizeof(SpanRow), 1e9),
                      .trail_rows = (size_t)(buffer_bytes * for_trail / sizeof(TrailRow)),
                      .tree_bytes = (size_t)Py_MIN(buffer_bytes * SHARE_FOR_TREE, 1e9),
                      .code_bytes = (size_t)(buffer_bytes * SHARE_FOR_CODES)};
    run.fold_at = run.room;
    sampler_set_room((size_t)(buffer_bytes * SHARE_FOR_SAMPLES), (size_t)(buffer_bytes * SHARE_FOR_STACKS));
}

static bool switch_to(int reasons, bool settles)
{
    Ticks now = clock_now();
    SwitchRow *row = PUSH(run.switches, SwitchRow);
    if (!row) return run_fail(OUT_OF_MEMORY);
    *row = (SwitchRow){Py_MAX(now, run.last_cut), reasons};
    if (settles) pauses_settle(now);
    run.paused = reasons;
    return run.is_active;
}

bool folding_run(void)
{
    int reasons = run.paused;
    Ticks start = clock_now();
    bool has_work = step_bytes() > run.fold_at.step_bytes || run.spans.length > run.fold_at.spans;
    if (has_work && switch_to(reasons | PAUSED_OFF_CLOCK, !reasons)) {
        /* What cannot be folded must not ask again at once. */
        if (step_bytes() > run.fold_at.step_bytes) {
            steps_fold(run.room.step_bytes / 2);
            run.fold_at.step_bytes = Py_MAX(run.room.step_bytes, step_bytes() + step_bytes() / 2);
        }
        if (run.spans.length > run.fold_at.spans) {
            spans_fold();
            run.fold_at.spans = Py_MAX(run.room.spans, run.spans.length + run.spans.length / 2);
        }
        switch_to(reasons, !reasons);
        run.folding_time += clock_now() - start;
    }
    run.must_fold = false;
    uint64_t generation = run.generation;
    if (run.code_bytes > run.fold_at.code_bytes) codes_sweep();
    return run_goes_on(generation);
}

/* Chooses the old cuts that a fold keeps. Any loop may yet turn out to be the steps, so each keeps its own:
 * its first and last passes, evenly spaced ones, both ends of those that were slow, and where it was entered again. */
#include "ranking.h"
#include "recorder.h"

#define FIRST_PASSES 16
#define KEPT_PARTS 4
#define LEAST_SLOWNESS 1.5

typedef struct {
    int64_t openings, exits, steps; /* Among the old cuts. */
    size_t first, last_opening, last_exit, last_fetch, longest; /* One past each cut's index, or 0. */
    Ticks opened_at;
    double usual;
    Ranking *slow; /* Owned. Only for a loop that has too many cuts. */

    int64_t spacing, position, stretch;
    bool wants_next;
} Tally;

/* The time on the clock, for times that only rise. */
typedef struct {
    size_t next;
    Ticks off;
} Clock;

static Ticks on_clock(Clock *clock, Ticks time)
{
    const SwitchRow *rows = (const SwitchRow *)run.switches.items;
    for (; clock->next < run.switches.length && rows[clock->next].time <= time; clock->next++)
        if (clock->next && rows[clock->next - 1].reasons & PAUSED_OFF_CLOCK)
            clock->off += rows[clock->next].time - rows[clock->next - 1].time;
    bool is_off = clock->next && rows[clock->next - 1].reasons & PAUSED_OFF_CLOCK;
    return (is_off ? rows[clock->next - 1].time : time) - clock->off;
}

static void count_cuts(Tally *tallies, size_t old)
{
    for (size_t index = 0; index < old; index++) {
        const CutRow *cut = &ITEM(run.cuts, CutRow, index);
        if (cut->loop < 0) continue;
        Tally *tally = &tallies[series_of(cut)];
        if (!tally->first) tally->first = index + 1;
        tally->openings += cut_opens_step(cut);
        tally->steps += cut_opens_step(cut) ? cut->count : 0;
        tally->exits += cut->kind == CUT_EXIT;
        if (cut->kind == CUT_EXIT) tally->last_exit = index + 1;
        if (cut->kind == CUT_FETCH) tally->last_fetch = index + 1;
    }
}

/* Gives each single step its duration, and its ratio to the steps before it. Against those, a stall still stands out
 * in a run whose steps grow. */
static void time_steps(Tally *tallies, size_t old, float *slowness)
{
    Clock clock = {0};
    for (size_t index = 0; index < old; index++) {
        const CutRow *cut = &ITEM(run.cuts, CutRow, index);
        if (!cut_opens_step(cut)) continue;
        Tally *tally = &tallies[series_of(cut)];
        Ticks now = on_clock(&clock, cut->time);
        if (tally->last_opening) {
            CutRow *before = &ITEM(run.cuts, CutRow, tally->last_opening - 1);
            double mean = (double)Py_MAX(now - tally->opened_at, 1) / before->count;
            if (!tally->usual) tally->usual = mean;
            if (before->count == 1) {
                before->longest = (float)mean;
                slowness[tally->last_opening - 1] = (float)(mean / tally->usual);
                if (tally->slow && slowness[tally->last_opening - 1] >= LEAST_SLOWNESS)
                    ranking_add(tally->slow, slowness[tally->last_opening - 1]);
                if (!tally->longest || before->longest > ITEM(run.cuts, CutRow, tally->longest - 1).longest)
                    tally->longest = tally->last_opening;
            }
            tally->usual += (Py_MIN(mean, 2 * tally->usual) - tally->usual) * Py_MIN(before->count, 8) / 16;
        }
        tally->last_opening = index + 1;
        tally->opened_at = now;
    }
}

static bool keeps_opening(Tally *tally, const CutRow *cut, size_t index, float slowness, int64_t most)
{
    int64_t stride = cut->kind == CUT_PASS ? ITEM(run.loops, Loop *, cut->loop)->stride : 1;
    int64_t position = stride > 1 ? cut->pass / stride : tally->position;
    tally->position += cut->count;
    bool is_slow = slowness >= LEAST_SLOWNESS && ranking_takes(tally->slow, slowness);
    /* The reader passes over those from before the loop was marked in runs. */
    if (cut->pass % stride) return index + 1 == tally->last_opening;
    is_slow |= index + 1 == tally->longest;
    bool is_kept = is_slow || tally->wants_next || position / tally->spacing != tally->stretch ||
                   position <= Py_MIN(FIRST_PASSES, most / 4) || index + 1 == tally->last_opening;
    tally->stretch = position / tally->spacing;
    tally->wants_next = is_slow;
    return is_kept;
}

static bool keeps(Tally *tally, const CutRow *cut, size_t index, float slowness, int64_t most)
{
    bool has_few_entries = tally->exits <= most / 4, is_first = index + 1 == tally->first;
    if (cut_opens_step(cut)) return !tally->slow || keeps_opening(tally, cut, index, slowness, most) || is_first;
    tally->wants_next |= has_few_entries;
    bool is_whole = !tally->slow && tally->exits <= most;
    return is_first || is_whole || has_few_entries || index + 1 == tally->last_exit || index + 1 == tally->last_fetch;
}

bool steps_choose(size_t old, int64_t most, bool *is_kept)
{
    size_t count = run.loops.length + 1;
    Tally *tallies = calloc(count, sizeof(Tally));
    float *slowness = calloc(old + 1, sizeof(float));
    bool succeeded = tallies && slowness;
    if (succeeded) count_cuts(tallies, old);
    for (Tally *tally = tallies; succeeded && tally < tallies + count; tally++)
        if (tally->openings > most) succeeded = (tally->slow = calloc(1, sizeof(Ranking))) != NULL;
    if (succeeded) time_steps(tallies, old, slowness);
    for (size_t series = 0; succeeded && series < count; series++) {
        Tally *tally = &tallies[series];
        if (!tally->slow) continue;
        ranking_choose(tally->slow, most / 4);
        const Loop *loop = series < run.loops.length ? ITEM(run.loops, Loop *, series) : NULL;
        int64_t steps = loop && loop->stride > 1 ? loop->passes / loop->stride : tally->steps;
        /* A power of two, so that the next fold keeps some of the same cuts. */
        for (tally->spacing = 1; steps / tally->spacing > most / 2;) tally->spacing *= 2;
    }
    for (size_t index = 0; succeeded && index < old; index++) {
        const CutRow *cut = &ITEM(run.cuts, CutRow, index);
        is_kept[index] = cut->loop >= 0 && keeps(&tallies[series_of(cut)], cut, index, slowness[index], most);
        if (!is_kept[index] && cut->loop >= 0) ITEM(run.loops, Loop *, cut->loop)->is_folded = true;
    }
    for (size_t series = 0; tallies && series < count; series++) free(tallies[series].slow);
    free(tallies);
    free(slowness);
    if (!succeeded) return false;

    /* A part of the run begins where the one before it ended, and a fetch is yet to be confirmed in its place. */
    int parts = 0;
    for (size_t index = run.cuts.length; index-- && parts < KEPT_PARTS;) {
        parts += ITEM(run.cuts, CutRow, index).kind == CUT_PART;
        if (index < old) is_kept[index] |= ITEM(run.cuts, CutRow, index).kind == CUT_PART;
    }
    EACH(Loop *, loop, run.loops)
        if ((*loop)->pending_cut < old) is_kept[(*loop)->pending_cut] = true;
    is_kept[old - 1] = true;
    return true;
}

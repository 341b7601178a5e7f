/* Takes old cuts out, and adds up what lay between them. No time and no count is lost, only when it arose.
 *
 * A period is the time up to a cut, from the cut before. */
#include "recorder.h"

#define FEWEST_CUTS 8
#define PERIOD_BITS 20 /* Of a key of intervals. */

static const SwitchRow *switch_at(Ticks time)
{
    size_t low = 0, high = run.switches.length;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ITEM(run.switches, SwitchRow, middle).time <= time) low = middle + 1;
        else high = middle;
    }
    return low ? &ITEM(run.switches, SwitchRow, low - 1) : NULL;
}

/* The reader would drop it for that. Once it is merged with others, the reader can no longer tell. */
static bool was_paused(Ticks start, Ticks end)
{
    const SwitchRow *row = switch_at(start + (end - start) / 2);
    return row && row->reasons;
}

/* `places` has, for each node, one past its latest row. Rows only ever move down. */
static size_t add_costs(size_t from, size_t to, size_t period_start, size_t kept, size_t *places)
{
    for (; from < to; from++) {
        CostRow row = ITEM(run.costs, CostRow, from);
        if (places[row.node] <= period_start) {
            ITEM(run.costs, CostRow, kept) = row;
            places[row.node] = ++kept;
            continue;
        }
        CostRow *sum = &ITEM(run.costs, CostRow, places[row.node] - 1);
        sum->count += row.count;
        sum->time += row.time;
        sum->wait += row.wait;
    }
    return kept;
}

static void move_down(Vector *vector, size_t size, size_t from, size_t to)
{
    if (from > to) memmove(vector->items + to * size, vector->items + from * size, (vector->length - from) * size);
    vector->length -= from - to;
}

/* Returns how many old cuts are left. `openings` has, for each series, one past the cut that opens its latest row. */
static size_t merge_periods(size_t old, const bool *is_kept, size_t *places, size_t *openings)
{
    size_t cuts = 0, read = 0, kept = 0, period_start = 0;
    Ticks before = run.start;
    for (size_t index = 0; index < old; index++) {
        CutRow cut = ITEM(run.cuts, CutRow, index);
        if (cut.is_settled || !was_paused(before, cut.time))
            kept = add_costs(read, (size_t)cut.costs_before, period_start, kept, places);
        read = (size_t)cut.costs_before;
        before = cut.time;
        size_t *opening = cut_opens_step(&cut) ? &openings[series_of(&cut)] : NULL;
        if (is_kept[index]) {
            Loop *loop = cut.loop < 0 ? NULL : ITEM(run.loops, Loop *, cut.loop);
            if (loop && loop->pending_cut == index) loop->pending_cut = cuts;
            cut.costs_before = (int64_t)(period_start = kept);
            cut.is_settled = true;
            ITEM(run.cuts, CutRow, cuts++) = cut;
            if (opening) *opening = cuts;
        }
        else if (opening && *opening) {
            CutRow *bucket = &ITEM(run.cuts, CutRow, *opening - 1);
            bucket->count += cut.count;
            bucket->longest = Py_MAX(bucket->longest, cut.longest);
        }
    }
    for (size_t index = old; index < run.cuts.length; index++)
        ITEM(run.cuts, CutRow, index).costs_before -= (int64_t)(read - kept);
    EACH(Loop *, loop, run.loops)
        if ((*loop)->pending_cut != NO_CUT && (*loop)->pending_cut >= old) (*loop)->pending_cut -= old - cuts;
    move_down(&run.costs, sizeof(CostRow), read, kept);
    move_down(&run.cuts, sizeof(CutRow), old, cuts);
    return cuts;
}

/* Those of one node that begin in one period and end in one become a single row. */
static void merge_intervals(size_t old)
{
    Ticks until = ITEM(run.cuts, CutRow, old - 1).time;
    Map rows = {0};
    size_t kept = 0;
    for (size_t index = 0; index < run.intervals.length; index++) {
        IntervalRow row = ITEM(run.intervals, IntervalRow, index);
        if (row.end <= until && !(old >> PERIOD_BITS)) {
            if (!row.is_settled && was_paused(row.start, row.end)) continue;
            row.is_settled = true;
            uint64_t key = ((uint64_t)(row.node + 1) << PERIOD_BITS | cuts_until(row.start)) << PERIOD_BITS;
            key |= cuts_until(row.end - 1);
            uintptr_t place = map_get(&rows, key);
            if (place) {
                IntervalRow *sum = &ITEM(run.intervals, IntervalRow, place - 1);
                sum->start = Py_MIN(sum->start, row.start);
                sum->end = Py_MAX(sum->end, row.end);
                sum->time += row.time;
                sum->wait += row.wait;
                continue;
            }
            map_set(&rows, key, kept + 1);
        }
        ITEM(run.intervals, IntervalRow, kept++) = row;
    }
    run.intervals.length = kept;
    map_clear(&rows);
}

/* The pauses of each old period move to its end, where they are as long together. */
static void merge_switches(size_t old)
{
    SwitchRow *rows = (SwitchRow *)run.switches.items;
    size_t read = 0, kept = 0;
    for (const CutRow *cut = &ITEM(run.cuts, CutRow, 0); cut < &ITEM(run.cuts, CutRow, old); cut++) {
        size_t first = read;
        Ticks off = 0, paused = 0;
        for (; read < run.switches.length && rows[read].time < cut->time; read++) {
            Ticks length = read > first ? rows[read].time - rows[read - 1].time : 0;
            if (length && rows[read - 1].reasons)
                *(rows[read - 1].reasons & PAUSED_OFF_CLOCK ? &off : &paused) += length;
        }
        if (read - first <= 4) {
            while (first < read) rows[kept++] = rows[first++];
            continue;
        }
        SwitchRow last = rows[read - 1];
        rows[kept++] = (SwitchRow){rows[first].time, 0};
        rows[kept++] = (SwitchRow){last.time - off - paused, PAUSED_BY_SCHEDULE};
        rows[kept++] = (SwitchRow){last.time - off, PAUSED_OFF_CLOCK};
        rows[kept++] = last;
    }
    move_down(&run.switches, sizeof(SwitchRow), read, kept);
}

/* The longer of each two stays. */
void collections_fold(void)
{
    size_t kept = 0;
    for (size_t index = 0; index < run.collections.length; index += 2) {
        const CollectionRow *one = &ITEM(run.collections, CollectionRow, index);
        const CollectionRow *other = one + (index + 1 < run.collections.length);
        ITEM(run.collections, CollectionRow, kept++) =
            *(one->end - one->start > other->end - other->start ? one : other);
    }
    run.collections.length = kept;
}

static size_t fold_once(size_t old, int64_t most, size_t wanted_bytes)
{
    bool *is_kept = calloc(old, sizeof(bool));
    size_t *places = calloc((size_t)run.node_count + 1, sizeof(size_t));
    size_t *openings = calloc(run.loops.length + 1, sizeof(size_t));
    if (is_kept && places && openings && steps_choose(old, most, is_kept)) {
        old = merge_periods(old, is_kept, places, openings);
        merge_intervals(old);
        if (run.switches.length * sizeof(SwitchRow) > wanted_bytes / 8) merge_switches(old);
    }
    else {
        run_fail(OUT_OF_MEMORY);
    }
    free(is_kept);
    free(places);
    free(openings);
    return old;
}

void steps_fold(size_t wanted_bytes)
{
    if (run.cuts.length < 2) return;
    double bytes_a_cut = (double)step_bytes() / (double)run.cuts.length;
    size_t recent = Py_MIN((size_t)((double)wanted_bytes / 4 / bytes_a_cut), run.cuts.length / 8);
    size_t old = run.cuts.length - Py_MAX(recent, 1);
    int64_t most = Py_MIN((int64_t)((double)wanted_bytes / 2 / bytes_a_cut), 1 << (PERIOD_BITS - 3));
    for (bool is_last = false; !is_last && run.is_active && step_bytes() > wanted_bytes; most /= 2) {
        is_last = most <= FEWEST_CUTS;
        old = fold_once(old, Py_MAX(most, FEWEST_CUTS), wanted_bytes);
    }
}

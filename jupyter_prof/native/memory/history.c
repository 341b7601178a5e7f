#include "history.h"

#define FINEST_FOLD_NS 4096

_Static_assert(2 * TRACK_COUNT < MOST_POINTS / 2, "folding must be able to free half of the points");

static void fold(History *history)
{
    Point *points = history->points;
    size_t kept = 0;
    for (size_t first = 0, end; first < history->length; first = end) {
        int64_t end_ns = (points[first].time_ns | (history->folded_ns - 1)) + 1;
        for (end = first; end < history->length && points[end].time_ns < end_ns; end++)
            history->tracks[points[end].track].highest = (uint32_t)end;
        for (size_t at = first; at < end; at++) {
            uint32_t *highest = &history->tracks[points[at].track].highest;
            if (points[at].level > points[*highest].level) *highest = (uint32_t)at;
            history->tracks[points[at].track].latest = (uint32_t)at;
        }
        for (size_t at = first; at < end; at++)
            if (history->tracks[points[at].track].highest == at || history->tracks[points[at].track].latest == at)
                points[kept++] = points[at];
    }
    history->length = kept;
}

static void make_room(History *history)
{
    if (!history->folded_ns) history->folded_ns = FINEST_FOLD_NS;
    for (fold(history); history->length > MOST_POINTS / 2; fold(history)) history->folded_ns *= 2;
}

void history_change(History *history, int32_t track, int64_t time_ns, int64_t bytes)
{
    if (history->length == MOST_POINTS) make_room(history);
    history->points[history->length++] = (Point){time_ns, track, history->tracks[track].level += bytes};
}

void history_revoke(History *history, int32_t track, int64_t time_ns, int64_t bytes)
{
    history->tracks[track].level -= bytes;
    for (size_t at = history->length; at-- && history->points[at].time_ns >= time_ns;)
        if (history->points[at].track == track) history->points[at].level -= bytes;
}

void history_copy(History *history, int64_t since_ns, History *copy)
{
    const Point *points = history->points;
    for (size_t at = 0; at < history->length && points[at].time_ns < since_ns; at++)
        history->tracks[points[at].track].latest = (uint32_t)at;
    copy->length = 0;
    for (size_t at = 0; at < history->length; at++)
        if (points[at].time_ns >= since_ns || history->tracks[points[at].track].latest == at)
            copy->points[copy->length++] = points[at];
}

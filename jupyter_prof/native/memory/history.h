/* How the bytes held changed over time, in bounded memory. All of it runs under the ledger's lock. */
#pragma once

#include "sites.h"

#define MOST_POINTS (1 << 19)
#define TRACK_COUNT (2 * MOST_SITES)

/* backends/memory/tables.py reads these as three 64-bit integers. */
typedef struct {
    int64_t time_ns, track, level;
} Point;

/* Zeroed, it is empty. */
typedef struct {
    size_t length;
    int64_t folded_ns; /* Each stretch of this length has kept only a track's highest point and its last. */
    struct {
        int64_t level;
        uint32_t highest, latest; /* Only used while folding or copying. */
    } tracks[TRACK_COUNT];
    Point points[MOST_POINTS];
} History;

/* Times must rise. */
void history_change(History *history, int32_t track, int64_t time_ns, int64_t bytes);

/* Takes back bytes that were added at that time, as if they had never been. */
void history_revoke(History *history, int32_t track, int64_t time_ns, int64_t bytes);

/* Of the points before that time, the copy gets only each track's last. */
void history_copy(History *history, int64_t since_ns, History *copy);

/* Picks about the greatest so many of a series of numbers in two passes, without sorting or keeping them.
 *
 * Numbers within a fifth of each other count as equal. Among the equals at the limit, picks are spread evenly. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define RANKING_CLASSES 192

/* It starts zeroed. */
typedef struct {
    uint32_t counts[RANKING_CLASSES];
    int limit;
    double share, owed;
} Ranking;

/* Four to each power of two, from 1 up: a double's exponent and the first two bits of its fraction. */
static inline int ranking_class(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t class = value >= 1 ? (int64_t)(bits >> 50) - 4 * 1023 : 0;
    return class < RANKING_CLASSES ? (int)class : RANKING_CLASSES - 1;
}

static inline void ranking_add(Ranking *ranking, double value) { ranking->counts[ranking_class(value)]++; }

static inline void ranking_choose(Ranking *ranking, int64_t most)
{
    int class = RANKING_CLASSES - 1;
    for (; class > 0 && ranking->counts[class] <= most; class --) most -= ranking->counts[class];
    ranking->limit = class;
    ranking->share = ranking->counts[class] > most ? (double)most / ranking->counts[class] : 1;
}

/* To be asked once for each number that was added. */
static inline bool ranking_takes(Ranking *ranking, double value)
{
    int class = ranking_class(value);
    if (class != ranking->limit) return class > ranking->limit;
    if ((ranking->owed += ranking->share) < 1) return false;
    ranking->owed--;
    return true;
}

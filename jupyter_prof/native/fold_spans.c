/* Halves the spans: the newest stay, and of the others the longest. Totals never come from spans. */
#include "ranking.h"
#include "recorder.h"

#define IS_OPEN (-1) /* As an end, while a fold lasts. */

typedef struct {
    int32_t from, to;
} Move;

static void mark_open(Entry *entry, void *Py_UNUSED(context))
{
    if (entry->span >= 0) ITEM(run.spans, SpanRow, entry->span).end = IS_OPEN;
}

/* `moves` has the old and the new place of each open span, in order. */
static void follow_move(Entry *entry, void *moves)
{
    if (entry->span < 0) return;
    const Vector *pairs = moves;
    size_t low = 0, high = pairs->length;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (ITEM(*pairs, Move, middle).from < entry->span) low = middle + 1;
        else high = middle;
    }
    bool is_found = low < pairs->length && ITEM(*pairs, Move, low).from == entry->span;
    entry->span = is_found ? ITEM(*pairs, Move, low).to : -1;
}

static void each_entry(void (*visit)(Entry *, void *), void *context)
{
    for (Thread *thread = run.threads; thread; thread = thread->next)
        for (Entry *entry = thread->entries; thread->top && entry <= thread->top; entry++) visit(entry, context);
    suspensions_visit(visit, context);
}

void spans_fold(void)
{
    each_entry(mark_open, NULL);
    size_t old = run.spans.length - run.spans.length / 4, kept = 0;
    Ranking lengths = {0};
    for (const SpanRow *span = &ITEM(run.spans, SpanRow, 0); span < &ITEM(run.spans, SpanRow, old); span++)
        if (span->end > 0) ranking_add(&lengths, (double)(span->end - span->start));
    ranking_choose(&lengths, (int64_t)(run.spans.length / 4));

    Vector moves = {0};
    for (size_t index = 0; index < run.spans.length; index++) {
        SpanRow span = ITEM(run.spans, SpanRow, index);
        if (span.end == IS_OPEN) {
            Move *move = PUSH(moves, Move);
            if (move) *move = (Move){(int32_t)index, (int32_t)kept};
            span.end = 0;
        }
        else if (!span.end) {
            continue; /* Its code was retired, so it will never end. */
        }
        else if (index < old && !ranking_takes(&lengths, (double)(span.end - span.start))) {
            run.dropped_spans++;
            continue;
        }
        ITEM(run.spans, SpanRow, kept++) = span;
    }
    run.spans.length = kept;
    each_entry(follow_move, &moves);
    vector_clear(&moves);
}

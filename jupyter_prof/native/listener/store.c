/* The ranges that have ended. Rows are only ever appended, so Python may read those below `row_count` at any time. */
#include "listener.h"

Store *store;
Lock store_lock;

/* A label stops being kept once it has as many rows as there is room left. So the most frequent names give way first,
 * and a rare one is still heard at the end of a long run. */
static void add(const Row *row)
{
    Label *label = &store->labels[row->label];
    if (label->kept >= store->most_rows - store->row_count) {
        label->dropped++;
        return;
    }
    label->kept++;
    store->rows[store->row_count++] = *row;
}

void store_add(const Row *rows, size_t count)
{
    lock(&store_lock);
    for (size_t i = 0; i < count; i++) add(&rows[i]);
    unlock(&store_lock);
}

void store_left_open(const OpenRange *range)
{
    Row row = range->row;
    row.end = clock_now();
    lock(&store_lock);
    store->labels[row.label].left_open++;
    add(&row);
    unlock(&store_lock);
}

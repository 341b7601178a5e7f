/* A code object's instructions as a control-flow graph. Reading one runs no Python and makes no container object. */
#pragma once

#include "containers.h"
#include "interpreter.h"

#include <opcode.h>

#define NONE (-1)

enum { EDGE_NEXT, EDGE_JUMP, EDGE_HANDLER, EDGE_KINDS };

/* An EXTENDED_ARG prefix and the caches belong to their instruction. */
typedef struct {
    int offset;
    int line; /* NONE where the compiler gave it none, and up to the first RESUME. */
    int opcode, argument;
    int successors[EDGE_KINDS];
    int handler_depth;
    int depth; /* Of the value stack, before the instruction. */
    bool reachable;
    int first_incoming;
} Instruction;

typedef struct {
    int from, to, kind;
    bool closes_loop;
    int next_incoming;
} Edge;

typedef struct {
    Instruction *instructions;
    int length;
    int start; /* The first RESUME. */
    Vector edges; /* Between reachable instructions. */
} Flow;

#define EACH_INCOMING(edge, flow, index)                                                                               \
    for (Edge *edge = flow_edge(flow, (flow)->instructions[index].first_incoming); edge;                               \
         edge = flow_edge(flow, edge->next_incoming))

static inline Edge *flow_edge(const Flow *flow, int index)
{
    return index == NONE ? NULL : &ITEM(flow->edges, Edge, index);
}

/* The caller clears the flow, also after a failure. */
bool flow_read(Flow *flow, PyCodeObject *code);
void flow_clear(Flow *flow);

/* Fills `lines` with the line of each code unit. The table may be a torn copy. */
void read_line_table(const uint8_t *table, size_t size, int first_line, int *lines, int units);

/* A library that uses NVTX as real ones do. */
#define _GNU_SOURCE
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EVENT(...)                                                                                                     \
    (&(nvtxEventAttributes_t){.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, __VA_ARGS__})
#define NAMED(text) .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = text
#define REGISTERED(handle) .messageType = NVTX_MESSAGE_TYPE_REGISTERED, .message.registered = handle
#define PAYLOAD(type, field, value) .payloadType = NVTX_PAYLOAD_TYPE_##type, .payload.field = value

static nvtxDomainHandle_t solver;
static nvtxStringHandle_t solve_name;

void set_up(void)
{
    solver = nvtxDomainCreateA("solver");
    solve_name = nvtxDomainRegisterStringA(solver, "solve");
    nvtxDomainNameCategoryA(solver, 1, "algebra");
}

void solve(int number)
{
    nvtxDomainRangePushEx(solver, EVENT(REGISTERED(solve_name), PAYLOAD(INT32, iValue, number), .category = 1,
                                        .colorType = NVTX_COLOR_ARGB, .color = 0xFF76B900));
    nvtxRangePushA("factor");
    usleep(2000);
    nvtxRangePop();
    nvtxDomainMarkEx(solver, EVENT(NAMED("converged"), PAYLOAD(DOUBLE, dValue, 0.5)));
    nvtxDomainRangePop(solver);
}

int push(const char *name) { return nvtxRangePushA(name); }
int push_wide(const wchar_t *name) { return nvtxRangePushW(name); }
int pop(void) { return nvtxRangePop(); }
int push_in_solver(const char *name) { return nvtxDomainRangePushEx(solver, EVENT(NAMED(name))); }
int pop_in_solver(void) { return nvtxDomainRangePop(solver); }
nvtxRangeId_t start(const char *name) { return nvtxRangeStartA(name); }
void end(nvtxRangeId_t id) { nvtxRangeEnd(id); }
void mark(const char *name) { nvtxMarkA(name); }

void every_form(void)
{
    nvtxDomainHandle_t wide = nvtxDomainCreateW(L"weiß");
    nvtxNameCategoryA(1, "narrow");
    nvtxNameCategoryW(2, L"größer");
    nvtxDomainNameCategoryW(wide, 1, L"own");
    nvtxMarkA("mark A");
    nvtxMarkW(L"mark W €😀");
    nvtxMarkEx(EVENT(NAMED("mark Ex"), .category = 1));
    nvtxRangeEnd(nvtxRangeStartA("start A"));
    nvtxRangeEnd(nvtxRangeStartW(L"start W"));
    nvtxRangeEnd(nvtxRangeStartEx(EVENT(NAMED("start Ex"), .category = 2)));
    nvtxRangePushW(L"push W");
    nvtxRangePop();
    nvtxRangePushEx(EVENT(.messageType = NVTX_MESSAGE_TYPE_UNICODE, .message.unicode = L"push Ex", .category = 7));
    nvtxRangePop();
    nvtxStringHandle_t name = nvtxDomainRegisterStringW(wide, L"registered W");
    nvtxDomainRangeEnd(wide, nvtxDomainRangeStartEx(wide, EVENT(REGISTERED(name), .category = 1)));
    nvtxDomainDestroy(wide);
}

void every_payload(void)
{
    nvtxMarkEx(EVENT(PAYLOAD(UNSIGNED_INT64, ullValue, 1ull << 63)));
    nvtxMarkEx(EVENT(PAYLOAD(INT64, llValue, -(1ll << 40))));
    nvtxMarkEx(EVENT(PAYLOAD(DOUBLE, dValue, 0.1)));
    nvtxMarkEx(EVENT(PAYLOAD(UNSIGNED_INT32, uiValue, 4000000000u)));
    nvtxMarkEx(EVENT(PAYLOAD(INT32, iValue, -7)));
    nvtxMarkEx(EVENT(PAYLOAD(FLOAT, fValue, 1.5f)));
}

/* A structured push with a plain pop, inside a plain range. */
void structured(void)
{
    nvtxPayloadData_t data = {NVTX_TYPE_PAYLOAD_SCHEMA_RAW, 3, "abc"};
    nvtxRangePushA("around");
    nvtxRangePushPayload(NULL, &data, 1);
    nvtxRangePop();
    nvtxMarkPayload(NULL, &data, 1);
    nvtxRangeEndPayload(NULL, nvtxRangeStartPayload(NULL, &data, 1), &data, 1);
    nvtxRangePopPayload(NULL, &data, 1);
}

void repeat(const char *name, int count)
{
    for (int i = 0; i < count; i++) {
        nvtxRangePushA(name);
        nvtxRangePop();
    }
}

void number(int count)
{
    char name[32];
    for (int i = 0; i < count; i++) {
        sprintf(name, "item %d", i);
        repeat(name, 1);
    }
}

static void *work(void *handed_over)
{
    nvtxNameOsThreadW((uint32_t)syscall(SYS_gettid), L"worker");
    repeat("in thread", 1000);
    nvtxRangeEnd((nvtxRangeId_t)handed_over);
    nvtxRangePushA("forgotten");
    return NULL;
}

void in_threads(void)
{
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) pthread_create(&threads[i], NULL, work, (void *)nvtxRangeStartA("handed over"));
    for (int i = 0; i < 3; i++) pthread_join(threads[i], NULL);
}

static atomic_bool is_chatting;
static pthread_t chatter;

static void *chat(void *unused)
{
    pthread_setname_np(pthread_self(), "chatter");
    while (is_chatting) {
        repeat("chat", 20);
        nvtxRangeEnd(nvtxRangeStartA("chat"));
        usleep(20);
    }
    return unused;
}

void set_chatting(int is_on)
{
    is_chatting = is_on;
    if (is_on) pthread_create(&chatter, NULL, chat, NULL);
    else pthread_join(chatter, NULL);
}

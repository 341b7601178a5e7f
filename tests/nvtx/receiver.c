/* An NVTX tool that writes a line for each call it gets to the file that NVTX_RECEIVER_LOG names:
 * process, thread, call, domain, range id, payload and message, with tabs between. */
#define _GNU_SOURCE
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int log_file = -1;
static _Atomic nvtxRangeId_t last_id;

/* One appending write, so that the lines of threads and processes stay whole and in order. */
static void record(const char *call, nvtxDomainHandle_t domain, nvtxRangeId_t id, const nvtxEventAttributes_t *event)
{
    char line[1024], payload[32] = "";
    const char *message = "";
    if (event && event->messageType == NVTX_MESSAGE_TYPE_ASCII) message = event->message.ascii;
    if (event && event->messageType == NVTX_MESSAGE_TYPE_REGISTERED) message = (const char *)event->message.registered;
    if (event && event->payloadType == NVTX_PAYLOAD_TYPE_INT64) sprintf(payload, "%lld", (long long)event->payload.llValue);
    int size = snprintf(line, sizeof line, "%d\t%ld\t%s\t%.100s\t%llu\t%s\t%.700s\n", getpid(), syscall(SYS_gettid), call,
                        domain ? (const char *)domain : "", (unsigned long long)id, payload, message);
    if (write(log_file, line, (size_t)size) != size) abort();
}

/* A handle is a copy of its text. */
static nvtxDomainHandle_t create_domain(const char *name) { return (nvtxDomainHandle_t)strdup(name); }

static nvtxStringHandle_t register_string(nvtxDomainHandle_t domain, const char *text)
{
    (void)domain;
    return (nvtxStringHandle_t)strdup(text);
}

static nvtxRangeId_t start(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    nvtxRangeId_t id = ++last_id;
    record("start", domain, id, event);
    return id;
}

static void end(nvtxDomainHandle_t domain, nvtxRangeId_t id) { record("end", domain, id, NULL); }

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    record("push", domain, 0, event);
    return NVTX_NO_PUSH_POP_TRACKING;
}

static int pop(nvtxDomainHandle_t domain)
{
    record("pop", domain, 0, NULL);
    return NVTX_NO_PUSH_POP_TRACKING;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
    const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
    const char *path = getenv("NVTX_RECEIVER_LOG");
    NvtxFunctionTable table;
    unsigned size;
    if (!path || !callbacks || !callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size)) return 0;
    if (log_file < 0) log_file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainRegisterStringA] = (NvtxFunctionPointer)register_string;
    *table[NVTX_CBID_CORE2_DomainRangeStartEx] = (NvtxFunctionPointer)start;
    *table[NVTX_CBID_CORE2_DomainRangeEnd] = (NvtxFunctionPointer)end;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    return log_file >= 0;
}

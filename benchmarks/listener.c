/* Ranges with nothing inside, as a library emits them. Each function makes `count`. */
#include <nvtx3/nvToolsExt.h>

void named(int count)
{
    for (int i = 0; i < count; i++) {
        nvtxRangePushA("cudf::hash_join::build");
        nvtxRangePop();
    }
}

void registered(int count)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxEventAttributes_t event = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .colorType = NVTX_COLOR_ARGB,
        .color = 0xFF76B900,
        .payloadType = NVTX_PAYLOAD_TYPE_INT64,
        .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
        .message.registered = nvtxDomainRegisterStringA(domain, "all_reduce"),
    };
    for (int i = 0; i < count; i++) {
        event.payload.llValue = i;
        nvtxDomainRangePushEx(domain, &event);
        nvtxDomainRangePop(domain);
    }
}

void started(int count)
{
    for (int i = 0; i < count; i++) nvtxRangeEnd(nvtxRangeStartA("cudf::hash_join::build"));
}

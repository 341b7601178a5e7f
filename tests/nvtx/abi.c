/* Compiles only if the listener's declarations agree with NVIDIA's headers. */
#include <nvtx3/nvToolsExt.h>
#include <nvtx3/nvToolsExtPayload.h>

#include "../../jupyter_prof/native/listener/abi.h"

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define FIELD(Ours, ours, Theirs, theirs)                                                                              \
    SAME(offsetof(Ours, ours), offsetof(Theirs, theirs));                                                              \
    SAME(sizeof((Ours *)0)->ours, sizeof((Theirs *)0)->theirs)
#define ATTRIBUTE(ours, theirs) FIELD(Attributes, ours, nvtxEventAttributes_t, theirs)

SAME(sizeof(Attributes), sizeof(nvtxEventAttributes_t));
ATTRIBUTE(category, category);
ATTRIBUTE(color_type, colorType);
ATTRIBUTE(color, color);
ATTRIBUTE(payload_type, payloadType);
ATTRIBUTE(payload, payload);
ATTRIBUTE(message_type, messageType);
ATTRIBUTE(message, message);

FIELD(Callbacks, get_slots, NvtxExportTableCallbacks, GetModuleFunctionTable);
FIELD(Instance, state, nvtxGlobals_t, initState);
FIELD(Instance, callbacks, nvtxGlobals_t, etblCallbacks);
FIELD(Instance, about, nvtxGlobals_t, etblVersionInfo);
FIELD(Instance, about.set_version, nvtxGlobals_t, etblVersionInfo.SetInjectionNvtxVersion);
FIELD(Instance, mark_ex, nvtxGlobals_t, nvtxMarkEx_impl_fnptr);
FIELD(Extension, id, nvtxExtModuleInfo_t, moduleId);
FIELD(Extension, layout, nvtxExtModuleInfo_t, compatId);
FIELD(Extension, segment_count, nvtxExtModuleInfo_t, segmentsCount);
FIELD(Extension, segments, nvtxExtModuleInfo_t, segments);
FIELD(Segment, count, nvtxExtModuleSegment_t, slotCount);
FIELD(Segment, slots, nvtxExtModuleSegment_t, functionSlots);

/* test_listener.py makes each call and uses each type, which covers the values between these. */
SAME(STATE_STARTED, NVTX_INIT_STATE_COMPLETE);
SAME(COLOR_ARGB, NVTX_COLOR_ARGB);
SAME(MESSAGE_REGISTERED, NVTX_MESSAGE_TYPE_REGISTERED);
SAME(PAYLOAD_FLOAT, NVTX_PAYLOAD_TYPE_FLOAT);
SAME(EXPORT_CALLBACKS, NVTX_ETID_CALLBACKS);
SAME(MODULE_CORE, NVTX_CB_MODULE_CORE);
SAME(MODULE_DOMAINS, NVTX_CB_MODULE_CORE2);
SAME(NAME_THREAD_W, NVTX_CBID_CORE_NameOsThreadW);
SAME(DOMAIN_POP, NVTX_CBID_CORE2_DomainRangePop);
SAME(DOMAIN_CREATE_W, NVTX_CBID_CORE2_DomainCreateW);
SAME(PAYLOAD_EXTENSION, NVTX_EXT_PAYLOAD_MODULEID);
SAME(PAYLOAD_EXTENSION_LAYOUT, NVTX_EXT_PAYLOAD_COMPATID);
SAME(PAYLOAD_MARK, NVTX3EXT_CBID_nvtxMarkPayload);
SAME(PAYLOAD_END, NVTX3EXT_CBID_nvtxRangeEndPayload);

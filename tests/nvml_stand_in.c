/* Just enough of libnvidia-ml.so.1 for pynvml: two GPUs, of which the second cannot report its energy. */
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { SUCCESS, NOT_SUPPORTED = 3 };

/* A handle is the GPU's index plus one. */
typedef uintptr_t Gpu;

#define GIVES(name, value, ...)                                                                                        \
    int name(__VA_ARGS__, unsigned *result)                                                                            \
    {                                                                                                                  \
        *result = value;                                                                                               \
        return SUCCESS;                                                                                                \
    }

GIVES(nvmlDeviceGetPowerUsage, gpu * 100000, Gpu gpu)
GIVES(nvmlDeviceGetTemperature, 60 + gpu, Gpu gpu, int sensor)
GIVES(nvmlDeviceGetClockInfo, 1000 * clock, Gpu gpu, int clock)
GIVES(nvmlDeviceGetUtilizationRates, 40 * gpu, Gpu gpu)
GIVES(nvmlDeviceGetPcieThroughput, (usleep(20000), 1 + is_received), Gpu gpu, int is_received)

int nvmlInitWithFlags(unsigned flags) { return SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = 2;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Gpu *gpu)
{
    *gpu = index + 1;
    return SUCCESS;
}

int nvmlDeviceGetUUID(Gpu gpu, char *text, unsigned size)
{
    snprintf(text, size, "GPU-%s-0000", gpu == 1 ? "aaaa" : "bbbb");
    return SUCCESS;
}

int nvmlDeviceGetName(Gpu gpu, char *text, unsigned size)
{
    snprintf(text, size, "Stand-in");
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(Gpu gpu, uint64_t total_free_used[3])
{
    total_free_used[2] = (uint64_t)gpu << 32;
    return SUCCESS;
}

/* 100 W. */
int nvmlDeviceGetTotalEnergyConsumption(Gpu gpu, uint64_t *millijoules)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *millijoules = now.tv_sec * 100000ull + now.tv_nsec / 10000;
    return gpu == 1 ? SUCCESS : NOT_SUPPORTED;
}

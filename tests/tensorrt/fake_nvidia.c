/* Stands in for NVIDIA's libraries, so that NVIDIA's real Python packages import and run.
   Prototypes follow cuda.h, nvml.h and NvInferRuntime.h. "Device" memory is host memory. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

static int context, depth;

int cuInit(unsigned flags) { return flags; }
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status) {
    void *self = dlopen("libcuda.so.1", RTLD_NOW);
    char newest[128];
    snprintf(newest, sizeof newest, "%s_v2", name);
    *function = dlsym(self, newest) ?: dlsym(self, name);
    if (status) *status = !*function;
    return 0;
}
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return ordinal ? 101 : 0; }
int cuDeviceGetName(char *name, int size, int device) { strncpy(name, "Fake L4", size); return device; }
int cuDriverGetVersion(int *version) { *version = 13030; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) {
    *value = which == 75 ? 8 : 9;
    return device || (which != 75 && which != 76);
}
int cuDevicePrimaryCtxRetain(void **found, int device) { *found = &context; return device; }
int cuCtxPushCurrent_v2(void *pushed) { depth++; return pushed != &context; }
int cuCtxPopCurrent_v2(void **popped) { depth--; *popped = &context; return 0; }
int cuMemcpyDtoH_v2(void *host, unsigned long long device, size_t size) {
    if (depth != 1) return 201;
    memcpy(host, (void *)device, size);
    fprintf(stderr, "copied %zu bytes\n", size);
    return 0;
}

int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }
int nvmlSystemGetDriverVersion(char *version, unsigned size) { strncpy(version, "610.43.02", size); return 0; }

int getInferLibMajorVersion(void) { return 11; }
int getInferLibMinorVersion(void) { return 1; }
int getInferLibPatchVersion(void) { return 0; }
int getInferLibBuildVersion(void) { return 106; }

#define NOTHING(name) void *name(void) { return NULL; }
NOTHING(createInferBuilder_INTERNAL) NOTHING(createInferRefitter_INTERNAL) NOTHING(createInferRuntime_INTERNAL)
NOTHING(createNvOnnxParserRefitter_INTERNAL) NOTHING(createNvOnnxParser_INTERNAL)
NOTHING(getBuilderPluginRegistry) NOTHING(getPluginRegistry)
NOTHING(getNvOnnxParserVersion) NOTHING(initLibNvInferPlugins)

// A HIP runtime with no GPU behind it, so that AMD's real libraries and bench programs run on any machine.
// Kernels compute nothing, and their times are made up. README.md lists the NULL_HIP_* variables.
// install.sh adds the functions that are missing here, as ones that succeed and do nothing.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>
#include <unordered_map>

namespace {
const char* setting(const char* name, const char* otherwise) { auto v = getenv(name); return v ? v : otherwise; }

// The clock. Unless kernels are waited for, it is the device's alone, so that a busy host changes no timing.
bool waits() { static bool yes = atoi(setting("NULL_HIP_WAIT", "0")); return yes; }
double busy_until = 0;
double host_us() { timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1e6 + t.tv_nsec / 1e3; }
double& device_clock() { return busy_until = waits() || !busy_until ? std::max(busy_until, host_us()) : busy_until; }
hipError_t wait_until(double us) {
    if (waits()) std::this_thread::sleep_for(std::chrono::duration<double, std::micro>(us - host_us()));
    return hipSuccess;
}

struct Kernel {
    std::string name;
    unsigned tile_m = 0, tile_n = 0;  // Zero in all but a GEMM's main kernel.
    double weakness = 1;              // From 1 to 2, by the macro tile, so that the choice of kernel matters.

    explicit Kernel(const char* symbol) : name(symbol) {
        unsigned depth = 0;
        if (auto tile = strstr(symbol, "_MT"); tile && sscanf(tile, "_MT%ux%ux%u", &tile_m, &tile_n, &depth) == 3)
            weakness += (tile_m * 7919 + tile_n * 104729 + depth * 1299709) % 997 / 997.0;
    }
};

using Sizes = std::array<uint32_t, 4>;  // m, n, batch and k, in the order of a kernel's arguments.
uint32_t tiles(uint32_t size, uint32_t tile) { return (size + tile - 1) / tile; }

// TensileLite's kernels get their sizes after four words. In Tensile's, they are the first that fit the grid.
Sizes sizes_in(const Kernel& kernel, dim3 groups, void** extra) {
    if (!kernel.tile_m || !extra) return {};
    auto word = static_cast<uint32_t*>(extra[1]);
    size_t count = *static_cast<size_t*>(extra[3]) / 4;
    if (strstr(kernel.name.c_str(), "_UserArgs_")) return count >= 8 && word[0] == 1 ? Sizes{word[4], word[5], word[6], word[7]} : Sizes{};
    for (auto end = word + count; word + 4 <= end; word++)
        if (tiles(word[0], kernel.tile_m) == groups.x && word[1] && word[1] < 1 << 24 && word[2] == groups.z && word[3]
            && groups.y % tiles(word[1], kernel.tile_n) == 0)
            return {word[0], word[1], word[2], word[3]};
    return {};
}

// The value of a variable such as "1.3" or "1.3@512,640", which holds only for the GEMMs with these m.
std::string value_for(const char* variable, uint32_t m) {
    std::string text = setting(variable, "");
    auto at = text.find('@');
    bool applies = at == text.npos || ("," + text.substr(at + 1) + ",").find("," + std::to_string(m) + ",") != text.npos;
    return applies ? text.substr(0, at) : "";
}

// 20 us, and the work of whole tiles at 100 TFLOP/s. The noise is drawn once for each GEMM in a process.
double gemm_us(const Kernel& kernel, Sizes sizes) {
    static std::map<Sizes, double> factors;
    auto [m, n, batch, k] = sizes;
    if (!factors.count(sizes)) {
        auto fault = value_for("NULL_HIP_FAULT", m), slowdown = value_for("NULL_HIP_SLOWDOWN", m);
        if (fault == "crash") fputs("Memory access fault by GPU node-1\n", stderr), raise(SIGKILL);
        while (fault == "hang") pause();
        static std::mt19937 random{std::random_device{}()};
        double noise = atof(setting("NULL_HIP_NOISE", "0")) * std::normal_distribution<>{}(random);
        factors[sizes] = (slowdown.empty() ? 1 : stod(slowdown)) * exp(noise);
    }
    double flops = 2.0 * tiles(m, kernel.tile_m) * kernel.tile_m * tiles(n, kernel.tile_n) * kernel.tile_n * batch * k;
    return (20 + flops / 1e8) * kernel.weakness * factors[sizes];
}

hipError_t launch(const char* name, dim3 grid, dim3 block, double us, Sizes sizes = {}) {
    static FILE* log = getenv("NULL_HIP_LOG") ? fopen(getenv("NULL_HIP_LOG"), "a") : nullptr;
    double start = device_clock();
    busy_until += us;
    if (log) {
        fprintf(log, "%.0f %.0f %u %u %u %u %u %u %u %u %u %u %s\n", start * 1e3, busy_until * 1e3, grid.x, grid.y, grid.z,
                block.x, block.y, block.z, sizes[0], sizes[1], sizes[2], sizes[3], name);
        fflush(log);
    }
    return hipSuccess;
}

std::unordered_map<const void*, const char*>& compiled_in() { static auto* all = new std::unordered_map<const void*, const char*>; return *all; }
std::map<void*, size_t>& blocks() { static auto* all = new std::map<void*, size_t>; return *all; }
hipError_t allocate(void** p, size_t size) {
    *p = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    blocks()[*p] = size + 1;
    return *p == MAP_FAILED ? hipErrorOutOfMemory : hipSuccess;
}
hipError_t release(void* p) { if (blocks().count(p)) munmap(p, blocks()[p]), blocks().erase(p); return hipSuccess; }
// Only small copies to or from the host are real: they carry arguments and guards, and the others matrices that nothing reads.
// The programs fill a rotating buffer with thousands of copies on the device. Each takes 2 us, and its bytes at 1 TB/s.
hipError_t copy(void* to, const void* from, size_t size, hipMemcpyKind kind) {
    if (kind == hipMemcpyDeviceToDevice) device_clock() += 2 + size / 1e6;
    else if (size && size <= 1 << 20) memmove(to, from, size);
    return hipSuccess;
}
struct { dim3 grid, block; size_t shared; hipStream_t stream; } pushed;
}

// The programs' own timer, in place of the C++ library's. Each reading takes a microsecond.
std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
    return time_point(nanoseconds(int64_t(1e3 * (waits() ? host_us() : device_clock() += 1))));
}

extern "C" {
hipError_t hipExtModuleLaunchKernel(hipFunction_t f, uint32_t x, uint32_t y, uint32_t z, uint32_t bx, uint32_t by, uint32_t bz,
                                    size_t, hipStream_t, void**, void** extra, hipEvent_t start, hipEvent_t stop, uint32_t) {
    auto& kernel = *reinterpret_cast<Kernel*>(f);
    auto sizes = sizes_in(kernel, {x / bx, y / by, z / bz}, extra);
    if (start) hipEventRecord(start, nullptr);
    launch(kernel.name.c_str(), {x, y, z}, {bx, by, bz}, kernel.tile_m ? gemm_us(kernel, sizes) : 2, sizes);
    return stop ? hipEventRecord(stop, nullptr) : hipSuccess;
}
hipError_t hipLaunchKernel(const void* f, dim3 groups, dim3 block, void**, size_t, hipStream_t) {
    auto known = compiled_in().find(f);
    dim3 grid(groups.x * block.x, groups.y * block.y, groups.z * block.z);
    return launch(known == compiled_in().end() ? "unknown" : known->second, grid, block, 2);
}
void __hipRegisterFunction(void**, const void* f, char*, const char* name) { compiled_in()[f] = name; }
hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600* p, int) {
    *p = {};
    strcpy(p->name, "Null HIP device");
    strcpy(p->gcnArchName, setting("NULL_HIP_ARCH", "gfx90a:sramecc+:xnack-"));
    p->multiProcessorCount = atoi(setting("NULL_HIP_CUS", "104"));
    p->warpSize = strncmp(p->gcnArchName, "gfx9", 4) ? 32 : 64;
    p->totalGlobalMem = size_t(64) << 30;
    p->sharedMemPerBlock = p->maxSharedMemoryPerMultiProcessor = p->regsPerBlock = 65536;
    p->maxThreadsPerBlock = 1024, p->maxThreadsPerMultiProcessor = 2048, p->l2CacheSize = 8 << 20;
    p->clockRate = 1700000, p->memoryClockRate = 1600000, p->memoryBusWidth = 4096, p->major = 9;
    for (int i = 0; i < 3; i++) p->maxGridSize[i] = 2147483647, p->maxThreadsDim[i] = 1024;
    return hipSuccess;
}
hipError_t hipDeviceGetAttribute(int* v, hipDeviceAttribute_t a, int) {
    bool units = a == hipDeviceAttributeMultiprocessorCount || a == hipDeviceAttributePhysicalMultiProcessorCount;
    *v = units ? atoi(setting("NULL_HIP_CUS", "104")) : a == hipDeviceAttributeWarpSize ? 64 : 1;
    return hipSuccess;
}
hipError_t hipModuleGetFunction(hipFunction_t* f, hipModule_t, const char* name) { *f = (hipFunction_t) new Kernel(name); return hipSuccess; }
hipError_t hipModuleLoad(hipModule_t* m, const char* path) {
    auto file = fopen(path, "r");
    if (!file) return hipErrorFileNotFound;
    fclose(file), *m = (hipModule_t) new char;
    return hipSuccess;
}
hipError_t hipModuleLoadData(hipModule_t* m, const void*) { *m = (hipModule_t) new char; return hipSuccess; }
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* n, hipFunction_t, int, size_t) { *n = 2; return hipSuccess; }
hipError_t hipEventCreate(hipEvent_t* e) { *e = (hipEvent_t) new double(); return hipSuccess; }
hipError_t hipEventRecord(hipEvent_t e, hipStream_t) { *(double*)e = device_clock(); return hipSuccess; }
hipError_t hipEventSynchronize(hipEvent_t e) { return wait_until(*(double*)e); }
hipError_t hipEventElapsedTime(float* ms, hipEvent_t a, hipEvent_t b) { *ms = (*(double*)b - *(double*)a) / 1000; return hipSuccess; }
hipError_t hipDeviceSynchronize() { return wait_until(busy_until); }
hipError_t hipStreamSynchronize(hipStream_t) { return wait_until(busy_until); }
hipError_t hipStreamCreate(hipStream_t* s) { *s = (hipStream_t) new char; return hipSuccess; }
hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus* s) { *s = hipStreamCaptureStatusNone; return hipSuccess; }
hipError_t hipMalloc(void** p, size_t n) { return allocate(p, n); }
hipError_t hipHostMalloc(void** p, size_t n, unsigned) { return allocate(p, n); }
hipError_t hipMallocManaged(void** p, size_t n, unsigned) { return allocate(p, n); }
hipError_t hipMallocAsync(void** p, size_t n, hipStream_t) { return allocate(p, n); }
hipError_t hipFree(void* p) { return release(p); }
hipError_t hipHostFree(void* p) { return release(p); }
hipError_t hipFreeAsync(void* p, hipStream_t) { return release(p); }
hipError_t hipMemGetInfo(size_t* free, size_t* total) { *free = *total = size_t(64) << 30; return hipSuccess; }
hipError_t hipMemcpy(void* to, const void* from, size_t n, hipMemcpyKind kind) { return copy(to, from, n, kind); }
hipError_t hipMemcpyAsync(void* to, const void* from, size_t n, hipMemcpyKind kind, hipStream_t) { return copy(to, from, n, kind); }
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* a, const void*) { *a = {}; a->type = hipMemoryTypeDevice; return hipSuccess; }
hipError_t hipGetDevice(int* d) { *d = 0; return hipSuccess; }
hipError_t hipGetDeviceCount(int* n) { *n = 1; return hipSuccess; }
hipError_t hipRuntimeGetVersion(int* v) { *v = HIP_VERSION; return hipSuccess; }
const char* hipGetErrorName(hipError_t e) { return e ? "hipError" : "hipSuccess"; }
const char* hipGetErrorString(hipError_t e) { return hipGetErrorName(e); }
hipError_t __hipPushCallConfiguration(dim3 g, dim3 b, size_t n, hipStream_t s) { pushed = {g, b, n, s}; return hipSuccess; }
hipError_t __hipPopCallConfiguration(dim3* g, dim3* b, size_t* n, hipStream_t* s) {
    *g = pushed.grid, *b = pushed.block, *n = pushed.shared, *s = pushed.stream;
    return hipSuccess;
}
void** __hipRegisterFatBinary(const void*) { static void* handle; return &handle; }
}

#include "cpu/level.hpp"

#include <ninetoothed.h>
#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace ninetoothed::cpu {
namespace {

#ifdef __x86_64__
// Older compilers cannot ask __builtin_cpu_supports about these three.
bool has_f16c_movbe_and_lzcnt() noexcept {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C) && (ecx & bit_MOVBE) &&
           __get_cpuid(0x80000001, &eax, &ebx, &ecx, &edx) && (ecx & bit_LZCNT);
}
#endif

// In the order of _targets/cpu/instruction_sets.py. Each level has all that those before it have.
#ifdef __x86_64__
constexpr const char *names[] = {"baseline", "avx2", "avx512", "avx512_vnni", "avx512_bf16"};
constexpr Level widest = Level::avx512;

int host_level() noexcept {
    __builtin_cpu_init();
    const bool has_next[] = {
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
            __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
            has_f16c_movbe_and_lzcnt(),
        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512vl"),
        __builtin_cpu_supports("avx512vnni") != 0,
        __builtin_cpu_supports("avx512bf16") != 0,
    };
    return static_cast<int>(std::find(std::begin(has_next), std::end(has_next), false) - has_next);
}

// On Intel's processors with AMX, vdpbf16ps is slower than widening to float32.
int fastest_level(int highest) noexcept {
    constexpr unsigned amx_bf16 = 1 << 22;
    constexpr int avx512_bf16 = 4;
    unsigned eax, ebx, ecx, edx;
    const bool has_amx = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx & amx_bf16);
    return highest == avx512_bf16 && has_amx ? highest - 1 : highest;
}
#elif defined(__aarch64__)
constexpr const char *names[] = {"baseline", "neon_dotprod", "neon_bf16"};
constexpr Level widest = Level::baseline;

int host_level() noexcept {
    // Linux's HWCAP_ASIMDDP and HWCAP2_BF16, which older headers lack.
    constexpr unsigned long dotprod = 1 << 20, bf16 = 1 << 14;
    return !(getauxval(AT_HWCAP) & dotprod) ? 0 : !(getauxval(AT_HWCAP2) & bf16) ? 1 : 2;
}
#else
constexpr const char *names[] = {"baseline"};
constexpr Level widest = Level::baseline;

int host_level() noexcept {
    return 0;
}
#endif

#ifndef __x86_64__
int fastest_level(int highest) noexcept {
    return highest;
}
#endif

int capped(int highest) noexcept {
    const char *cap = std::getenv("NINETOOTHED_CPU_LEVEL");
    for (int level = 0; cap != nullptr && level <= highest; ++level) {
        if (strcasecmp(cap, names[level]) == 0) {
            return level;
        }
    }
    return fastest_level(highest);
}

} // namespace

int kernel_level() noexcept {
    static const int chosen = capped(host_level());
    return chosen;
}

const char *kernel_level_name() noexcept {
    return names[kernel_level()];
}

Level level() noexcept {
    return std::min(static_cast<Level>(kernel_level()), widest);
}

const char *level_name(Level level) noexcept {
    return level == Level::avx512 ? "avx512" : level == Level::avx2 ? "avx2" : "baseline";
}

} // namespace ninetoothed::cpu

const char *ninetoothed_cpu_level(void) {
    return ninetoothed::cpu::level_name(ninetoothed::cpu::level());
}

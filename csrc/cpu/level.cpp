#include "cpu/level.hpp"

#include <ninetoothed.h>
#include <strings.h>

#include <cstdlib>
#include <initializer_list>

#ifdef __x86_64__
#include <cpuid.h>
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

Level host_level() noexcept {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
        has_f16c_movbe_and_lzcnt()) {
        const bool avx512 =
            __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
            __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
            __builtin_cpu_supports("avx512vl");
        return avx512 ? Level::avx512 : Level::avx2;
    }
#endif
    return Level::baseline;
}

Level capped(Level best) noexcept {
    const char *cap = std::getenv("NINETOOTHED_CPU_LEVEL");
    for (const Level lower : {Level::baseline, Level::avx2}) {
        if (cap != nullptr && lower < best && strcasecmp(cap, level_name(lower)) == 0) {
            return lower;
        }
    }
    return best;
}

} // namespace

Level level() noexcept {
    static const Level chosen = capped(host_level());
    return chosen;
}

const char *level_name(Level level) noexcept {
    return level == Level::avx512 ? "avx512" : level == Level::avx2 ? "avx2" : "baseline";
}

} // namespace ninetoothed::cpu

const char *ninetoothed_cpu_level(void) {
    return ninetoothed::cpu::level_name(ninetoothed::cpu::level());
}

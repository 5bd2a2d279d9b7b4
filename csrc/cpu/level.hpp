// Which instruction set the CPU code uses.
#pragma once

namespace ninetoothed::cpu {

// On x86-64: x86-64, x86-64-v3 and x86-64-v4. AArch64 has only the baseline, which is NEON.
enum class Level : int { baseline = 0, avx2 = 1, avx512 = 2 };

// The best level that the host has and that NINETOOTHED_CPU_LEVEL allows, settled on first use.
// The variable holds a level's name, in any case. Any other value sets no cap.
Level level() noexcept;

// The same for generated kernels, as a position in `NineToothedKernelCode.levels`. They have
// further levels, which each add one kind of dot product: on x86-64, "avx512_vnni" and then
// "avx512_bf16"; on AArch64, "neon_dotprod" and then "neon_bf16".
int kernel_level() noexcept;
const char *kernel_level_name() noexcept;

// "baseline", "avx2" or "avx512".
const char *level_name(Level level) noexcept;

} // namespace ninetoothed::cpu

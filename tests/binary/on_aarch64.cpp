// What test_aarch64.py runs under an emulator. It prints the level that kernels would take, and
// divides the pairs of float16 on its standard input, in the loop that all binary operators use.
#include "binary/cpu/make_kernel.hpp"

#include <ninetoothed/detail/binary_call.hpp>

#include <cstdio>

NINETOOTHED_FUNCTOR(Divide, a / b);

int main() {
    using namespace ninetoothed;
    constexpr int count = 1 << 16;
    static char c[2 * count], a[2 * count], b[2 * count];
    if (fread(a, sizeof a, 1, stdin) + fread(b, sizeof b, 1, stdin) != 2) {
        return 1;
    }
    const binary::Kernel kernel = binary::make_kernel<Divide, float16>(cpu::level());
    kernel.loop(c, a, b, count, {{1, 0}, {1, 0}, false, nullptr});

    // A user's loop does the first elements again. It takes the last three of them one by one.
    using Half = detail::Widened<float16>;
    using Custom = detail::CustomCall<detail::Block<Half, Half, Half>, Divide>;
    const Custom custom;
    detail::Levels<Custom>::baseline(c, a, b, 16003, {{1, 0}, {1, 0}, false, &custom});

    puts(cpu::kernel_level_name());
    fwrite(c, sizeof c, 1, stdout);
}

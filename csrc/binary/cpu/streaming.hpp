// An ordinary store first reads the line that it replaces, which wastes a quarter of the traffic of
// `c = a + b`. So an output that would not stay in the cache is streamed straight to memory.
#pragma once

#include <cstdint>

namespace ninetoothed::binary {

// Whether the processor can stream, and arrays of this many bytes in all would not stay cached.
bool streaming_pays(int64_t bytes, int threads) noexcept;

// Orders this thread's streamed stores before the ordinary ones that tell others it is done.
inline void finish_streaming() noexcept {
#ifdef __x86_64__
    __builtin_ia32_sfence();
#endif
}

} // namespace ninetoothed::binary

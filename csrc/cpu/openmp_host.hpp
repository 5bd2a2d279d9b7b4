// Sharing OpenMP with a host program that may fork, or unload us.
#pragma once

namespace ninetoothed::cpu {

// Whether this process may have inherited OpenMP's record of its threads, but not the threads. A
// parallel region would then wait for them for ever.
bool is_forked_child() noexcept;

// Call before each parallel region.
void note_use_of_openmp() noexcept;

} // namespace ninetoothed::cpu

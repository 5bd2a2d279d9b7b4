// Which of a specialization's candidates a call may run, going by what was tuned.
#pragma once

#include "core/program.hpp"

#include <algorithm>

namespace ninetoothed::core {

// The entry for the architecture whose sizes are nearest to those in the registers, or null if the
// call is to run untuned.
const TunedEntry *nearest_entry(const Specialization &specialization, const Program &program,
                                const int64_t *registers, int device_type,
                                int architecture) noexcept;

// Whether a call of any size could try the candidate on this architecture.
bool is_reachable(const Specialization &specialization, const Program &program, int candidate,
                  int device_type, int architecture) noexcept;

// Whether a call with this entry, or with none, tries the candidate.
inline bool admits(const TunedEntry *entry, int candidate) noexcept {
    return entry ? std::count(entry->candidates.begin(), entry->candidates.end(), candidate) > 0
                 : candidate == 0;
}

} // namespace ninetoothed::core

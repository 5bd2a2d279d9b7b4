// Which parameters a launch depends on at all.
#pragma once

#include "core/record.hpp"

namespace ninetoothed::core {

// Sets `Parameter::needed` throughout the record. A kernel may have no use for a parameter at some
// points of its grid, such as a mask that is turned off, and callers leave those uninitialised.
void mark_needed_parameters(Record &record);

} // namespace ninetoothed::core

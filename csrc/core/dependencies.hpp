// What a remembered call depends on, beyond the shapes and strides of its arrays.
#pragma once

#include "core/record.hpp"

namespace ninetoothed::core {

struct Dependencies {
    // The bits that matter of any array's address.
    uint64_t address_bits = 0;
    bool on_scalars = false;
};

// Addresses and scalars change from call to call. Usually they are only passed on, or tested for
// alignment.
//
// A schedule may hold planned variants, and keeps any argument that moves with an address as a
// distance from it. A lone launch does neither. One that passes over planned variants is right
// whatever they would have said.
Dependencies find_dependencies(const Record &record, bool of_schedules);

} // namespace ninetoothed::core

// Tensor descriptors, through which the GPU's copy engine (TMA) moves tiles.
#pragma once

#include "core/device.hpp"
#include "cuda/driver.hpp"

namespace ninetoothed::cuda {

// A CUtensorMap, which a kernel takes by value.
struct alignas(128) EncodedTensorMap {
    unsigned char bytes[128];
};

// `arguments` are those of the whole launch. The variant's guards have checked what the driver
// asks of them. A context must be current.
NineToothedResult encode(const Driver &driver, const core::TensorMap &map,
                         const uint64_t *arguments, EncodedTensorMap &encoded) noexcept;

} // namespace ninetoothed::cuda

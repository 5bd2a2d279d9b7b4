// GPU code of operator libraries that the host has unloaded. It stays in the driver, since a graph
// may refer to it, so a library that is loaded again takes its old code back.
#pragma once

#include "cuda/driver.hpp"

namespace ninetoothed::cuda {

// It stands for an image's bytes, which go with their library.
uint64_t digest_of(const NineToothedImage &image) noexcept;

void keep_spare_library(uint64_t digest, Library library) noexcept;

// Null if there is none.
Library take_spare_library(uint64_t digest) noexcept;

} // namespace ninetoothed::cuda

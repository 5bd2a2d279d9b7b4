#include "cuda/tensor_map.hpp"

namespace ninetoothed::cuda {
namespace {

constexpr int no_interleave = 0, promote_128_bytes = 2, fill_with_zeros = 0;

// A CUtensorMapDataType. Only the size matters, since elements are just copied.
int data_type_of_size(int size) {
    return size == 8 ? 4 : size / 2;
}

} // namespace

NineToothedResult encode(const Driver &driver, const core::TensorMap &map,
                         const uint64_t *arguments, EncodedTensorMap &encoded) noexcept {
    constexpr int max_rank = core::TensorMap::max_rank;
    const int rank = static_cast<int>(map.box.size());
    const uint64_t *const given = arguments + map.position;
    uint64_t sizes[max_rank], byte_strides[max_rank];
    uint32_t box[max_rank], steps[max_rank];
    // The driver counts from the innermost dimension, whose stride it takes for granted.
    for (int axis = 0; axis < rank; ++axis) {
        const int dimension = rank - 1 - axis;
        sizes[axis] = given[1 + dimension];
        byte_strides[axis] = given[1 + rank + dimension] * map.element_size;
        box[axis] = map.box[dimension];
        steps[axis] = 1;
    }
    return driver.check(driver.TensorMapEncodeTiled(
                            &encoded, data_type_of_size(map.element_size), rank,
                            reinterpret_cast<void *>(given[0]), sizes, byte_strides + 1, box, steps,
                            no_interleave, map.swizzle, promote_128_bytes, fill_with_zeros),
                        "describe a tensor");
}

} // namespace ninetoothed::cuda

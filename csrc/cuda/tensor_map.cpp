#include "cuda/tensor_map.hpp"

#include "core/error.hpp"

namespace ninetoothed::cuda {
namespace {

constexpr int no_interleave = 0, promote_128_bytes = 2, fill_with_zeros = 0;

// A CUtensorMapDataType. Only the size matters, since elements are just copied.
int data_type_of_size(int size) {
    return size == 8 ? 4 : size / 2;
}

// For a tensor of under 128 KiB, drivers up to 13.1 set a bit that Triton 3.9's launcher clears.
// We do the same.
void mend_if_small(const Driver &driver, int rank, const uint64_t *sizes,
                   const uint64_t *byte_strides, EncodedTensorMap &encoded) {
    constexpr int last_faulty_driver = 13010;
    uint64_t span = 1;
    for (int axis = 0; axis < rank; ++axis) {
        span += (sizes[axis] - 1) * byte_strides[axis];
    }
    int version = 0;
    if (span < 128 * 1024 && driver.DriverGetVersion && driver.DriverGetVersion(&version) == 0 &&
        version <= last_faulty_driver) {
        // Bit 21 of the second 64-bit word.
        reinterpret_cast<unsigned char *>(&encoded)[10] &= ~0x20;
    }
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
    NINETOOTHED_TRY(
        driver.check(driver.TensorMapEncodeTiled(&encoded, data_type_of_size(map.element_size),
                                                 rank, reinterpret_cast<void *>(given[0]), sizes,
                                                 byte_strides + 1, box, steps, no_interleave,
                                                 map.swizzle, promote_128_bytes, fill_with_zeros),
                     "describe a tensor"));
    mend_if_small(driver, rank, sizes, byte_strides, encoded);
    return NINETOOTHED_SUCCESS;
}

} // namespace ninetoothed::cuda

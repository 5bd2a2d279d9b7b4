// The two ways in which a C caller passes arguments.
#pragma once

#include "core/record.hpp"

namespace ninetoothed::core {

// Those of `<op>_run`.
struct RunArguments {
    const void *const *pointers;

    const NineToothedArray *array(size_t slot) const noexcept {
        return static_cast<const NineToothedArray *>(pointers[slot]);
    }

    void *data(size_t slot) const noexcept { return array(slot)->data; }

    // The bits of a scalar in its dtype, or 0 for a constant.
    NineToothedResult scalar(const Record &record, size_t slot, const Parameter &parameter,
                             int64_t &bits) const noexcept;
};

// Those of `launch_<op>`.
struct LaunchArguments {
    const NineToothedTensor *const *tensors;
    int device_type;

    NineToothedArray array(size_t slot, const Parameter &parameter) const noexcept {
        const NineToothedTensor &tensor = *tensors[slot];
        const int rank = static_cast<int>(parameter.shape.size());
        if (!parameter.needed) {
            static constexpr int64_t empty[NINETOOTHED_MAX_NDIM] = {};
            return {nullptr, device_type, parameter.dtype, rank, empty, empty, 0};
        }
        const auto *shape = reinterpret_cast<const int64_t *>(tensor.shape);
        return {tensor.data, device_type, parameter.dtype, rank, shape, tensor.strides, 0};
    }

    void *data(size_t slot) const noexcept { return tensors[slot]->data; }

    NineToothedResult scalar(const Record &record, size_t slot, const Parameter &parameter,
                             int64_t &bits) const noexcept;
};

} // namespace ninetoothed::core

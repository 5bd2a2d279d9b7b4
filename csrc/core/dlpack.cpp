#include "core/dlpack.hpp"

#include "core/array.hpp"
#include "core/error.hpp"

#include <cstring>

namespace ninetoothed::core {
namespace {

// By NineToothedDataType.
constexpr dlpack::TypeCode type_codes[data_type_count] = {
    dlpack::signed_integer,   dlpack::signed_integer,   dlpack::signed_integer,
    dlpack::signed_integer,   dlpack::unsigned_integer, dlpack::unsigned_integer,
    dlpack::unsigned_integer, dlpack::unsigned_integer, dlpack::ieee_float,
    dlpack::brain_float,      dlpack::ieee_float,       dlpack::ieee_float,
    dlpack::boolean,          dlpack::float8_e5m2,      dlpack::float8_e4m3fn};

NineToothedResult read_data_type(const dlpack::Tensor &tensor, NineToothedArray &array) noexcept {
    for (int dtype = 0; dtype < data_type_count && tensor.type_lanes == 1; ++dtype) {
        if (type_codes[dtype] == tensor.type_code &&
            8 * data_type_size(dtype) == tensor.type_bits) {
            array.dtype = dtype;
            return NINETOOTHED_SUCCESS;
        }
    }
    return fail(NINETOOTHED_BAD_TENSOR_DTYPE,
                "the DLPack dtype (code %d, %d bits, %d lanes) has no NineToothedDataType",
                tensor.type_code, tensor.type_bits, tensor.type_lanes);
}

NineToothedResult read_device(const dlpack::Tensor &tensor, NineToothedArray &array) noexcept {
    switch (tensor.device_type) {
    case dlpack::cpu:
    case dlpack::cuda_host:
        array.device = NINETOOTHED_CPU;
        array.device_index = 0;
        return NINETOOTHED_SUCCESS;
    case dlpack::cuda:
    case dlpack::cuda_managed:
        array.device = NINETOOTHED_CUDA;
        array.device_index = tensor.device_id;
        return NINETOOTHED_SUCCESS;
    default:
        return fail(NINETOOTHED_DEVICE_TYPE_NOT_SUPPORTED,
                    "the DLPack device type %d is neither the CPU nor CUDA", tensor.device_type);
    }
}

} // namespace
} // namespace ninetoothed::core

NineToothedResult ninetoothed_array_from_dlpack(const void *dl_tensor, NineToothedArray *array) {
    using namespace ninetoothed::core;
    if (dl_tensor == nullptr || array == nullptr) {
        return fail(NINETOOTHED_NULL_POINTER, "`%s` is NULL", array ? "dl_tensor" : "array");
    }
    dlpack::Tensor tensor;
    std::memcpy(&tensor, dl_tensor, sizeof tensor);
    if (tensor.ndim < 0 || tensor.ndim > max_ndim) {
        return fail(NINETOOTHED_BAD_TENSOR_SHAPE,
                    "the DLPack tensor has ndim %d, which is not from 0 to %d", tensor.ndim,
                    max_ndim);
    }
    NineToothedArray view;
    NINETOOTHED_TRY(read_device(tensor, view));
    NINETOOTHED_TRY(read_data_type(tensor, view));
    view.data = tensor.data ? static_cast<char *>(tensor.data) + tensor.byte_offset : nullptr;
    view.ndim = tensor.ndim;
    view.shape = tensor.shape;
    view.strides = tensor.strides;
    *array = view;
    return NINETOOTHED_SUCCESS;
}

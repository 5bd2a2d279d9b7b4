// The little of DLPack's stable binary interface that we read.
#pragma once

#include <cstdint>

namespace ninetoothed::core::dlpack {

enum DeviceType : int32_t { cpu = 1, cuda = 2, cuda_host = 3, cuda_managed = 13 };

enum TypeCode : uint8_t {
    signed_integer = 0,
    unsigned_integer = 1,
    ieee_float = 2,
    brain_float = 4,
    boolean = 6,
    float8_e4m3fn = 10,
    float8_e5m2 = 12
};

// A DLTensor.
struct Tensor {
    void *data;
    int32_t device_type;
    int32_t device_id;
    int32_t ndim;
    uint8_t type_code;
    uint8_t type_bits;
    uint16_t type_lanes;
    int64_t *shape;
    int64_t *strides;
    uint64_t byte_offset;
};

} // namespace ninetoothed::core::dlpack

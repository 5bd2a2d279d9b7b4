// Reading what convert.py wrote.
#pragma once

#include "device.hpp"

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// A row-major array. Copies and views share its memory.
struct Tensor {
    void *data;
    int device, dtype;
    std::vector<int64_t> shape;
    mutable NineToothedArray array = {};

    size_t bytes() const;
    Tensor rows(int64_t first, int64_t count) const;

    operator const NineToothedArray *() const {
        array = {data, device, dtype, static_cast<int32_t>(shape.size()), shape.data(), nullptr, 0};
        return &array;
    }
};

struct Weights {
    Weights(const Device &device, const std::string &folder);

    int64_t layers, width, words, key_heads, head_size, page_size;
    std::map<std::string, Tensor> tensors;
};

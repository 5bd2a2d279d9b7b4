// One decoder block of a Llama-like transformer: grouped-query attention with rotary embeddings,
// then a gated feed-forward layer. check.py writes its input, and compares its output with torch.
#include "memory.hpp"

#include <addmm.h>
#include <attention.h>
#include <rms_norm.h>
#include <rotary_embedding.h>
#include <swiglu.h>

#include <cmath>
#include <fstream>
#include <iostream>
#include <string>
#include <vector>

namespace {

using Sizes = std::vector<int64_t>;

constexpr int64_t tokens = 100, width = 256, hidden = 688;
constexpr int64_t heads = 4, key_heads = 2, head_size = 64;
constexpr double epsilon = 1e-5;

// Elements of four bytes. Views share their memory, so nothing below is ever copied or transposed.
class Tensor {
public:
    Tensor(int device, const Sizes &shape, int dtype = NINETOOTHED_FLOAT32)
        : device_(device), dtype_(dtype), shape_(shape), strides_(shape.size()) {
        for (size_t axis = shape.size(); axis-- > 0; size_ *= shape[axis]) {
            strides_[axis] = size_ / 4;
        }
        memory_ = allocate(device, size_);
    }

    Tensor view(const Sizes &shape, const Sizes &strides, int64_t offset = 0) const {
        Tensor result = *this;
        result.shape_ = shape;
        result.strides_ = strides;
        result.offset_ += offset;
        return result;
    }

    // For `&tensor.array()`, which a call needs only until it returns.
    const NineToothedArray &array() const {
        void *data = static_cast<float *>(memory_.get()) + offset_;
        const auto rank = static_cast<int32_t>(shape_.size());
        return array_ = {data, device_, dtype_, rank, shape_.data(), strides_.data(), 0};
    }

    Tensor transposed() const { return view({shape_[1], shape_[0]}, {strides_[1], strides_[0]}); }

    // Some of a matrix's columns.
    Tensor columns(int64_t first, int64_t count) const {
        return view({shape_[0], count}, strides_, first);
    }

    // From (tokens, heads * head size) to (tokens, heads, head size).
    Tensor by_token() const {
        return view({shape_[0], shape_[1] / head_size, head_size}, {strides_[0], head_size, 1});
    }

    // From the same to (1, heads, tokens, head size).
    Tensor by_head() const {
        return view({1, shape_[1] / head_size, shape_[0], head_size},
                    {0, head_size, strides_[0], 1});
    }

    void read(std::istream &file) {
        std::vector<char> bytes(size_);
        if (!file.read(bytes.data(), size_)) {
            throw std::runtime_error("the input file is missing or too short");
        }
        copy(device_, memory_.get(), bytes.data(), size_);
    }

    void write(std::ostream &file) const {
        std::vector<char> bytes(size_);
        copy(device_, bytes.data(), memory_.get(), size_);
        if (!file.write(bytes.data(), size_).flush()) {
            throw std::runtime_error("the output file cannot be written");
        }
    }

private:
    int device_, dtype_;
    Sizes shape_, strides_;
    int64_t size_ = 4, offset_ = 0;
    std::shared_ptr<void> memory_;
    mutable NineToothedArray array_{};
};

void check(NineToothedResult result) {
    if (result != NINETOOTHED_SUCCESS) {
        throw std::runtime_error(ninetoothed_last_error());
    }
}

// out = keep * out + x @ weight.T
void linear(const Tensor &x, const Tensor &weight, const Tensor &out, double keep) {
    check(addmm_run(nullptr, &out.array(), &x.array(), &weight.transposed().array(), keep, 1,
                    &out.array()));
}

Tensor run_block(int device, std::istream &file) {
    const auto next = [&](const Sizes &shape, int dtype = NINETOOTHED_FLOAT32) {
        Tensor tensor(device, shape, dtype);
        tensor.read(file);
        return tensor;
    };
    constexpr int64_t queries = heads * head_size, keys = key_heads * head_size;
    const Tensor x = next({tokens, width}), positions = next({tokens}, NINETOOTHED_INT32);
    const Tensor cos = next({tokens, head_size / 2}), sin = next({tokens, head_size / 2});
    const Tensor attention_norm = next({width}), to_qkv = next({queries + 2 * keys, width});
    const Tensor from_heads = next({width, queries}), feed_forward_norm = next({width});
    const Tensor to_gate_up = next({2 * hidden, width}), from_hidden = next({width, hidden});

    const Tensor normal(device, {tokens, width}), qkv(device, {tokens, queries + 2 * keys});
    const Tensor attended(device, {tokens, queries}), gate_up(device, {tokens, 2 * hidden});

    check(rms_norm_run(nullptr, &x.array(), &attention_norm.array(), epsilon, &normal.array()));
    linear(normal, to_qkv, qkv, 0);
    const Tensor turned = qkv.columns(0, queries + keys).by_token();
    check(rotary_embedding_run(nullptr, &turned.array(), &positions.array(), &cos.array(),
                               &sin.array(), &turned.array()));
    const Tensor query = qkv.columns(0, queries).by_head();
    const Tensor key = qkv.columns(queries, keys).by_head();
    const Tensor value = qkv.columns(queries + keys, keys).by_head();
    check(attention_run(nullptr, &query.array(), &key.array(), &value.array(),
                        1 / std::sqrt(head_size), &attended.by_head().array()));
    linear(attended, from_heads, x, 1);

    check(rms_norm_run(nullptr, &x.array(), &feed_forward_norm.array(), epsilon, &normal.array()));
    linear(normal, to_gate_up, gate_up, 0);
    const Tensor gate = gate_up.columns(0, hidden), up = gate_up.columns(hidden, hidden);
    check(swiglu_run(nullptr, &gate.array(), &up.array(), &gate.array()));
    linear(gate, from_hidden, x, 1);
    return x;
}

} // namespace

int main(int count, char **words) try {
    const std::string device = count == 4 ? words[1] : "";
    if (device != "cpu" && device != "cuda") {
        std::cerr << "usage: decoder_block cpu|cuda INPUT OUTPUT\n";
        return 2;
    }
    if (device == "cuda" && !open_gpu()) {
        std::cerr << "There is no GPU.\n";
        return 77;
    }
    std::ifstream input(words[2], std::ios::binary);
    const Tensor result = run_block(device == "cuda" ? NINETOOTHED_CUDA : NINETOOTHED_CPU, input);
    std::ofstream output(words[3], std::ios::binary);
    result.write(output);
    return 0;
} catch (const std::exception &error) {
    std::cerr << "error: " << error.what() << '\n';
    return 1;
}

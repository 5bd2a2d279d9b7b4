// Your own broadcasting binary operator for the CPU, on the runtime's planner and loops. C++17.
//
//     struct Axpy {
//         float operator()(float x, float y, float alpha) const { return alpha * x + y; }
//     };
//
//     ninetoothed::BinaryInfo info;
//     ninetoothed::BinaryInfo::create(info, c, a, b);
//     ninetoothed::calculate<float, Axpy>(info, c.data, a.data, b.data, 2.0f);
#pragma once

#include <ninetoothed.h>
#include <ninetoothed/detail/binary_call.hpp>

#include <memory>
#include <new>
#include <utility>

namespace ninetoothed {

// How to walk three arrays. It has the fields of NineToothedBinaryInfo. Copies are cheap, and any
// number of threads may use one.
class BinaryInfo : public NineToothedBinaryInfo {
public:
    BinaryInfo() : NineToothedBinaryInfo{} {}

    // The arrays' `data` is ignored. On failure, `info` is left as it was.
    static NineToothedResult create(BinaryInfo &info, const NineToothedArray &c,
                                    const NineToothedArray &a, const NineToothedArray &b) {
        NineToothedBinary *plan;
        const NineToothedResult result = ninetoothed_internal_binary_create(&plan, &c, &a, &b);
        if (result != NINETOOTHED_SUCCESS) {
            return result;
        }
#ifdef __cpp_exceptions
        try {
            info.plan_.reset(plan, ninetoothed_binary_destroy);
        } catch (const std::bad_alloc &) {
            return ninetoothed_internal_out_of_memory(); // `reset` has destroyed the plan
        }
#else
        info.plan_.reset(plan, ninetoothed_binary_destroy);
#endif
        static_cast<NineToothedBinaryInfo &>(info) = *ninetoothed_binary_info(plan);
        return NINETOOTHED_SUCCESS;
    }

private:
    friend struct detail::PlanAccess;

    std::shared_ptr<NineToothedBinary> plan_;
};

// c = Op{}(a, b, args...), once for each element, in any order and on any thread. The types must be
// those of the arrays that `info` was made from.
template <typename Tc, typename Ta, typename Tb, typename Op, typename... Args>
NineToothedResult calculate(const BinaryInfo &info, void *c, const void *a, const void *b,
                            Args &&...args) {
    using Blocks = detail::Block<detail::Operand<Tc>, detail::Operand<Ta>, detail::Operand<Tb>>;
    detail::CustomCall<Blocks, Op, Args...> call(args...);
    return call.calculate(detail::PlanAccess::of(info), c, a, b);
}

// The same for arrays of one type. `Op` takes and gives a `float` for `float16` and `bfloat16`.
template <typename T, typename Op, typename... Args>
NineToothedResult calculate(const BinaryInfo &info, void *c, const void *a, const void *b,
                            Args &&...args) {
    using Blocks = detail::Block<detail::Widened<T>, detail::Widened<T>, detail::Widened<T>>;
    detail::CustomCall<Blocks, Op, Args...> call(args...);
    return call.calculate(detail::PlanAccess::of(info), c, a, b);
}

// The offset, in elements, of the element that comes `index`th in row-major order.
constexpr int64_t index_to_offset(int64_t index, int64_t ndim, const int64_t *shape,
                                  const int64_t *strides) {
    int64_t offset = 0;
    for (int64_t axis = ndim - 1; axis >= 0 && shape[axis] > 0; --axis) {
        offset += index % shape[axis] * strides[axis];
        index /= shape[axis];
    }
    return offset;
}

} // namespace ninetoothed

// Declares ninetoothed::op::OP::NAMESPACE::Descriptor. Use it outside any namespace, and define
// `create` and `calculate` yourself.
#define NINETOOTHED_BINARY_DESCRIPTOR(OP, NAMESPACE)                                               \
    namespace ninetoothed::op::OP::NAMESPACE {                                                     \
    class Descriptor final {                                                                       \
    public:                                                                                        \
        Descriptor() = default;                                                                    \
        Descriptor(int32_t c_dtype, BinaryInfo planned)                                            \
            : dtype(c_dtype), info(std::move(planned)) {}                                          \
                                                                                                   \
        static NineToothedResult create(Descriptor **descriptor, const NineToothedArray &c,        \
                                        const NineToothedArray &a, const NineToothedArray &b);     \
        NineToothedResult calculate(void *c, const void *a, const void *b,                         \
                                    NineToothedStream stream) const;                               \
                                                                                                   \
        int32_t dtype = -1;                                                                        \
        BinaryInfo info;                                                                           \
    };                                                                                             \
    }

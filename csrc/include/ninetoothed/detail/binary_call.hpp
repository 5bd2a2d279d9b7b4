// Turns a user's functor into loops for the runtime. Include <ninetoothed/binary.hpp> rather than
// this file.
#pragma once

#include <ninetoothed/detail/binary_loop.hpp>

#include <atomic>
#include <exception>
#include <tuple>
#include <utility>

namespace ninetoothed::detail {

struct PlanAccess {
    template <typename Info>
    static const NineToothedBinary *of(const Info &info) {
        return info.plan_.get();
    }
};

// In place of an instruction set, for one element at a time.
struct Scalar {
    static constexpr int float16_lanes = 0;
};

// A number or a pointer is copied into the loop, where it can stay in a register. Anything else is
// the caller's own object.
template <typename Argument>
using Held = std::conditional_t<std::is_scalar_v<std::remove_reference_t<Argument>>,
                                const std::remove_reference_t<Argument>, Argument &>;

template <typename Blocks, typename Op, typename... Args>
class CustomCall {
public:
    explicit CustomCall(Args &...arguments) : function_{{arguments...}} {}

    NineToothedResult calculate(const NineToothedBinary *plan, void *c, const void *a,
                                const void *b) const {
        using Loops = Levels<CustomCall>;
        const CustomOperator custom = {{Loops::baseline, Loops::avx2, Loops::avx512},
                                       {Blocks::c_dtype, Blocks::a_dtype, Blocks::b_dtype},
                                       this};
        const NineToothedResult result =
            ninetoothed_internal_binary_calculate(plan, &custom, c, a, b);
        if (exception_) {
            std::rethrow_exception(exception_);
        }
        return result;
    }

    // An exception cannot leave an OpenMP thread, so the first is kept for the caller's.
    template <typename Isa>
    NINETOOTHED_INLINE static void run(char *c, const char *a, const char *b, int64_t count,
                                       const LoopOptions &options) {
        const CustomCall &call = *static_cast<const CustomCall *>(options.context);
#ifdef __cpp_exceptions
        try {
            call.run_elements<Isa>(c, a, b, count, options);
        } catch (...) {
            if (!call.threw_.exchange(true)) {
                call.exception_ = std::current_exception();
            }
        }
#else
        call.run_elements<Isa>(c, a, b, count, options);
#endif
    }

private:
    struct Function {
        std::tuple<Held<Args>...> arguments;

        template <typename A, typename B>
        NINETOOTHED_INLINE auto operator()(A a, B b) const {
            return call(a, b, std::index_sequence_for<Args...>{});
        }

        template <typename A, typename B, std::size_t... Index>
        NINETOOTHED_INLINE auto call(A a, B b, std::index_sequence<Index...>) const {
            return Op{}(a, b, std::get<Index>(arguments)...);
        }
    };

    template <typename Isa>
    NINETOOTHED_INLINE void run_elements(char *c, const char *a, const char *b, int64_t count,
                                         const LoopOptions &options) const {
        const Function function = function_;
        run_blocks<Isa, Blocks>(c, a, b, count, options, function);
        // The rest goes one by one, since the functor must never see padding.
        for (int64_t index = 0; index < count % Blocks::length; ++index) {
            Blocks::template run<Scalar, 1>(c + index * Blocks::c_size, a + index * Blocks::a_size,
                                            b + index * Blocks::b_size, function);
        }
    }

    Function function_;
    mutable std::atomic<bool> threw_{false};
    mutable std::exception_ptr exception_;
};

} // namespace ninetoothed::detail

// Only a partial overlap allocates. This program stands in for malloc, to count and to refuse.
#include "support.hpp"

#include <ninetoothed/binary.hpp>

#include <atomic>

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

#if defined(SANITIZED) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||         \
    !defined(__GLIBC__)

int main() {
    puts("malloc cannot be replaced in this build");
    return CHECK_SKIPPED;
}

#else

namespace {

std::atomic<int> allocations;
std::atomic<int> refused_allocation = -1;

} // namespace

extern "C" void *__libc_malloc(size_t size);

extern "C" void *malloc(size_t size) noexcept {
    return allocations++ == refused_allocation ? nullptr : __libc_malloc(size);
}

namespace {

const Sizes shape = {512, 512}, half_of_rows = {1024, 1}, transposed = {1, 512};

int count_allocations(const NineToothedArray &c, const NineToothedArray &a,
                      const NineToothedArray &b) {
    NineToothedBinary *plan;
    CHECK_SUCCESS(ninetoothed_binary_create(&plan, NINETOOTHED_OP_ADD, &c, &a, &b));
    const int before = allocations;
    CHECK_SUCCESS(ninetoothed_binary_calculate(plan, c.data, a.data, b.data, nullptr));
    CHECK_SUCCESS(ninetoothed_binary(NINETOOTHED_OP_ADD, &c, &a, &b, nullptr));
    const int count = allocations - before;
    ninetoothed_binary_destroy(plan);
    return count;
}

void test_only_a_partial_overlap_allocates() {
    const std::vector<float> wide(512 * 1024), other(512 * 512);
    const auto floats = [&](const float *data, const Sizes *strides = nullptr) {
        return view(data, NINETOOTHED_FLOAT32, shape, strides);
    };
    const NineToothedArray c = floats(&wide[0]), apart = floats(&other[0]);
    // OpenMP allocates as it starts its threads.
    count_allocations(c, apart, apart);

    CHECK_EQUAL(count_allocations(c, apart, floats(&other[0], &transposed)), 0);
    CHECK_EQUAL(count_allocations(c, apart, view(&other[0], NINETOOTHED_FLOAT16, shape)), 0);
    CHECK_EQUAL(count_allocations(c, c, apart), 0);
    CHECK_EQUAL(count_allocations(floats(&wide[0], &half_of_rows),
                                  floats(&wide[512], &half_of_rows), apart),
                0);
    CHECK_EQUAL(count_allocations(c, floats(&wide[1]), apart), 2);
}

void test_running_out_of_memory_writes_nothing() {
    const Sizes three = {3};
    const std::vector<float> before = {1, 2, 3, 4, 5}, data = before;
    const NineToothedArray a = view(&data[0], NINETOOTHED_FLOAT32, three),
                           c = view(&data[1], NINETOOTHED_FLOAT32, three),
                           b = view(&data[2], NINETOOTHED_FLOAT32, three);
    for (const int successes : {0, 1}) {
        refused_allocation = allocations + successes;
        CHECK_FAILS(ninetoothed_binary(NINETOOTHED_OP_ADD, &c, &a, &b, nullptr),
                    NINETOOTHED_INSUFFICIENT_WORKSPACE, "12 bytes");
        CHECK(data == before);
    }
    NineToothedBinary *plan;
    refused_allocation = allocations.load();
    CHECK_FAILS(ninetoothed_binary_create(&plan, NINETOOTHED_OP_ADD, &c, &a, &b),
                NINETOOTHED_INSUFFICIENT_WORKSPACE, "out of memory");
    for (const int successes : {0, 1}) {
        ninetoothed::BinaryInfo info;
        // So that the message below cannot be an earlier one.
        CHECK_FAILS(ninetoothed_binary_create(nullptr, NINETOOTHED_OP_ADD, &c, &a, &b),
                    NINETOOTHED_NULL_POINTER, "NULL");
        refused_allocation = allocations + successes;
        CHECK_FAILS(ninetoothed::BinaryInfo::create(info, c, a, b),
                    NINETOOTHED_INSUFFICIENT_WORKSPACE, "out of memory");
        CHECK_EQUAL(info.c_data_size, 0);
    }
}

} // namespace

int main() {
    RUN(test_only_a_partial_overlap_allocates);
    RUN(test_running_out_of_memory_writes_nothing);
    return check_status();
}

#endif

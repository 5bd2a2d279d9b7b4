// Reads a fuzzer's bytes as decisions. Zeros, and bytes past the end, give the plainest case.
#pragma once

#include <ninetoothed.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <limits>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

// What the inputs have come to, which shows whether they reach anything.
struct Tally {
    int64_t compared, launched, refused;
};
inline Tally tally;

#define REQUIRE(condition)                                                                         \
    ((condition) ? void()                                                                          \
                 : (std::fprintf(stderr, "%s:%d: failed: %s\nthe last error was: %s\n", __FILE__,  \
                                 __LINE__, #condition, ninetoothed_last_error()),                  \
                    std::abort()))

class Choices {
public:
    Choices(const uint8_t *bytes, size_t size) : next_(bytes), end_(bytes + size) {}

    uint64_t bytes(int count) {
        uint64_t value = 0;
        for (int index = 0; index < count && next_ != end_; ++index) {
            value |= uint64_t{*next_++} << 8 * index;
        }
        return value;
    }

    // From 0 to `count - 1`.
    int below(int count) { return static_cast<int>(bytes(count > 256 ? 3 : 1) % count); }

    bool one_in(int count) { return below(count) == count - 1; }

    template <typename T>
    T among(std::initializer_list<T> values) {
        return values.begin()[below(static_cast<int>(values.size()))];
    }

    // Any number of the type, but mostly one beside a power of two.
    template <typename T>
    T extreme() {
        if (one_in(8)) {
            return static_cast<T>(bytes(sizeof(T)));
        }
        const uint64_t power = uint64_t{1} << below(8 * sizeof(T));
        const uint64_t near = power + below(3) - 1;
        return static_cast<T>(one_in(4) ? 0 - near : near);
    }

private:
    const uint8_t *next_, *end_;
};

// SplitMix64, for what is too long to take from the fuzzer's bytes.
class Noise {
public:
    explicit Noise(uint64_t seed) : state_(seed) {}

    uint64_t operator()() {
        uint64_t value = state_ += 0x9e3779b97f4a7c15;
        value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
        value = (value ^ value >> 27) * 0x94d049bb133111eb;
        return value ^ value >> 31;
    }

private:
    uint64_t state_;
};

// Each thread remembers how its recent calls were launched. Programs repeat their shapes, and a
// call with the same key needs only its addresses and scalars put in: all else has been checked
// before.
#pragma once

#include "core/array.hpp"
#include "core/overlap_rules.hpp"
#include "core/program.hpp"
#include "core/thread_memory.hpp"

#include <algorithm>

namespace ninetoothed::core {

// All that the checks, the guards and the arguments of a call can depend on.
template <int word_count>
class BasicCallKey {
public:
    static constexpr int capacity = word_count;
    // Each takes three words or more.
    static constexpr size_t max_arrays = capacity / 3;

    // `origin` tells operators and their entry points apart.
    explicit BasicCallKey(uint64_t origin) noexcept { add(origin); }

    void add(uint64_t word) noexcept {
        if (size_ < capacity) {
            words_[size_++] = word;
            hash_ = mix(hash_, word);
        } else {
            spoil();
        }
    }

    // The array has not been checked.
    void add(const NineToothedArray &array, uint64_t address_bits) noexcept {
        const int rank = array.ndim;
        if (rank < 0 || rank > max_ndim || size_ + 3 + 2 * rank > capacity ||
            (rank > 0 && !array.shape)) {
            return spoil();
        }
        // In locals, or each store to the words would make the compiler read the members again.
        uint64_t *next = words_ + size_;
        uint64_t hash = hash_;
        const auto push = [&](uint64_t word) { hash = mix(hash, *next++ = word); };
        const int64_t *const shape = array.shape, *const strides = array.strides;
        push(pair(array.device, array.device_index));
        push(pair(array.dtype, 4 * rank + 2 * !array.data + !strides));
        push(reinterpret_cast<uintptr_t>(array.data) & address_bits);
        for (int axis = 0; axis < rank; ++axis) {
            push(shape[axis]);
            push(strides ? strides[axis] : 0);
        }
        size_ += 3 + 2 * rank;
        hash_ = hash;
    }

    // The call is then neither found nor remembered.
    void spoil() noexcept { size_ = capacity + 1; }

    // Its place in a table of 2^bits entries.
    size_t position(int bits) const noexcept { return hash_ * 0x9e3779b97f4a7c15 >> (64 - bits); }

    bool is(const std::vector<uint64_t> &saved) const noexcept {
        return saved.size() == size_t(size_) && std::equal(saved.begin(), saved.end(), words_);
    }

    void save(std::vector<uint64_t> &saved) const {
        saved.assign(words_, words_ + (size_ <= capacity ? size_ : 0));
    }

private:
    friend class RecentCall;

    static uint64_t pair(uint32_t high, uint32_t low) noexcept {
        return uint64_t{high} << 32 | low;
    }

    static uint64_t mix(uint64_t hash, uint64_t word) noexcept { return 33 * hash + word; }

    int size_ = 0;
    uint64_t hash_ = 0;
    uint64_t words_[capacity];
};

using CallKey = BasicCallKey<56>;

// It points into its operator's tables, which is safe because no other operator has its origin.
class alignas(64) RecentCall {
public:
    static constexpr size_t max_arguments = 32;

    static RecentCall *find(const CallKey &key) noexcept {
        auto *table = static_cast<RecentCall *>(Memory::get());
        RecentCall *entry = table ? table + key.position(table_bits) : nullptr;
        return entry && entry->key_size_ == key.size_ &&
                       std::equal(key.words_, key.words_ + key.size_, entry->key_)
                   ? entry
                   : nullptr;
    }

    // The entry for the caller to fill in, in place of an older one; null if there can be none.
    static RecentCall *make(const CallKey &key) noexcept {
        if (key.size_ > CallKey::capacity) {
            return nullptr;
        }
        auto *table = static_cast<RecentCall *>(Memory::get());
        if (!table) {
            table = static_cast<RecentCall *>(Memory::reserve(sizeof(RecentCall) << table_bits));
            if (!table) {
                return nullptr;
            }
            std::uninitialized_default_construct_n(table, 1 << table_bits);
        }
        RecentCall &entry = table[key.position(table_bits)];
        entry.key_size_ = key.size_;
        std::copy_n(key.words_, key.size_, entry.key_);
        return &entry;
    }

    const Specialization *specialization;
    const Program::Choice *choice;
    const Device *device;
    // If it is null, the call met the guards of a shortcut, and no other member is set.
    const Kernel *kernel;
    // The queue's index as the call gave it, and as the device settled it.
    int given_index, index;
    // How many the variant was chosen for; 0 if that made no difference.
    int processors;
    int64_t grid[grid_rank];
    uint64_t arguments[max_arguments];

    // How the arrays overlap is the one thing that the key does not settle. The remembered call
    // needed no copy, so neither does one in which each pair is apart, or lies as it did then.
    const OverlapRules *rules;
    struct Place {
        int64_t address;
        Span span;
    } places[CallKey::max_arrays];

    // `values` has each array's address, by parameter.
    bool overlaps_as_before(const int64_t *values) const noexcept {
        for (const OverlapRules::Pair &pair : rules->pairs) {
            const Place &output = places[pair.output.position],
                        &other = places[pair.other.position];
            const uint64_t distance = uint64_t(values[pair.other.slot]) - values[pair.output.slot];
            if (spans_meet(output.span, other.span, static_cast<int64_t>(distance)) &&
                distance != uint64_t(other.address) - output.address) {
                return false;
            }
        }
        return true;
    }

private:
    using Memory = ThreadMemory<RecentCall>;
    static constexpr int table_bits = 6;

    int key_size_ = 0;
    uint64_t key_[CallKey::capacity];
};

} // namespace ninetoothed::core

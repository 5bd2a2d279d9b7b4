#include "cuda/spare_libraries.hpp"

#include <atomic>
#include <new>
#include <string_view>

namespace ninetoothed::cuda {
namespace {

// The list only grows at its head, so it needs no lock that a fork could leave held.
struct Spare {
    uint64_t digest;
    // Null while it is in use.
    std::atomic<Library> library;
    Spare *next;
};

std::atomic<Spare *> spares{nullptr};

} // namespace

uint64_t digest_of(const NineToothedImage &image) noexcept {
    return std::hash<std::string_view>{}({static_cast<const char *>(image.data), image.size});
}

void keep_spare_library(uint64_t digest, Library library) noexcept {
    for (Spare *spare = spares; spare; spare = spare->next) {
        Library none = nullptr;
        if (spare->digest == digest && spare->library.compare_exchange_strong(none, library)) {
            return;
        }
    }
    if (auto *spare = new (std::nothrow) Spare{digest, library, spares}) {
        while (!spares.compare_exchange_weak(spare->next, spare)) {
        }
    }
}

Library take_spare_library(uint64_t digest) noexcept {
    for (Spare *spare = spares; spare; spare = spare->next) {
        if (Library library =
                spare->digest == digest ? spare->library.exchange(nullptr) : nullptr) {
            return library;
        }
    }
    return nullptr;
}

} // namespace ninetoothed::cuda

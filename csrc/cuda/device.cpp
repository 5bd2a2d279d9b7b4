// Generated kernels on NVIDIA GPUs.
#include "core/device.hpp"

#include "core/array.hpp"
#include "core/error.hpp"
#include "cuda/context.hpp"
#include "cuda/driver.hpp"
#include "cuda/early_launch.hpp"
#include "cuda/memory.hpp"
#include "cuda/spare_libraries.hpp"
#include "cuda/tensor_map.hpp"

#include <algorithm>
#include <cinttypes>
#include <string>

namespace ninetoothed::cuda {
namespace {

using core::fail;
using core::Queue;

constexpr int shared_memory_without_opt_in = 48 * 1024;
constexpr int attribute_max_dynamic_shared_memory = 8;
constexpr int64_t max_outer_programs = 65535;

bool runs_on(const NineToothedImage &image, int architecture) {
    if (image.kind == NINETOOTHED_IMAGE_SCRATCH) {
        return false;
    }
    if (image.architecture >= core::first_exclusive_architecture) {
        return image.architecture == architecture;
    }
    return image.architecture <= architecture &&
           (image.kind == NINETOOTHED_IMAGE_PTX || image.architecture / 10 == architecture / 10);
}

// The best first: a cubin before PTX, which the driver must compile, and then the nearest.
std::vector<const NineToothedImage *> usable_images(const NineToothedKernelCode &code,
                                                    const NineToothedGpuProperties &gpu) {
    std::vector<const NineToothedImage *> images;
    for (const auto *image = code.images; image != code.images + code.image_count; ++image) {
        if (runs_on(*image, gpu.architecture) && image->shared_memory <= gpu.shared_memory) {
            images.push_back(image);
        }
    }
    std::sort(images.begin(), images.end(), [](const auto *left, const auto *right) {
        return std::pair(left->kind, -left->architecture) <
               std::pair(right->kind, -right->architecture);
    });
    return images;
}

uint64_t program_scratch(const NineToothedKernelCode &code, const NineToothedImage &image) {
    for (const auto *each = code.images; each != code.images + code.image_count; ++each) {
        if (each->kind == NINETOOTHED_IMAGE_SCRATCH && each->architecture == image.architecture) {
            return each->size;
        }
    }
    return 0;
}

// The handle serves every context. Its library is never unloaded, since a graph may refer to it.
class Kernel final : public core::Kernel {
public:
    explicit Kernel(const Driver &driver) : driver_(driver) {}

    // Sets `status` to the driver's answer about the image.
    NineToothedResult load(const NineToothedImage &image, uint64_t program_scratch,
                           const Queue &queue, Status &status) noexcept {
        program_scratch_ = program_scratch;
        architecture_ = image.architecture;
        threads_ = image.threads;
        shared_memory_ = image.shared_memory;
        const RelaxedCapture relaxed(driver_);
        return in_context(queue, [&]() -> NineToothedResult {
            digest_ = digest_of(image);
            library_ = take_spare_library(digest_);
            was_spare_ = library_ != nullptr;
            if (!was_spare_) {
                status = driver_.LibraryLoadData(&library_, image.data, nullptr, nullptr, 0,
                                                 nullptr, nullptr, 0);
                NINETOOTHED_TRY(driver_.check(status, "load a kernel"));
            }
            status = find_entry(image.entry, queue);
            return unload_on_failure(driver_.check(status, "load a kernel"));
        });
    }

    void retire() noexcept override { keep_spare_library(digest_, library_); }

    NineToothedResult prepare(const Queue &queue) const noexcept override {
        Function function;
        return in_context(queue, [&] { return find_function(function); });
    }

    NineToothedResult adopt(const core::LaunchNeeds &needs, const Queue &queue) noexcept override {
        tensor_maps_ = needs.tensor_maps.empty() ? nullptr : &needs.tensor_maps;
        may_start_early_ = needs.waits && can_launch_early(driver_, architecture_);
        if (!needs.persistent) {
            return NINETOOTHED_SUCCESS;
        }
        return unload_on_failure(in_context(queue, [&]() -> NineToothedResult {
            Function function;
            int programs = 0;
            NINETOOTHED_TRY(find_function(function));
            NINETOOTHED_TRY(driver_.check(driver_.OccupancyMaxActiveBlocksPerMultiprocessor(
                                              &programs, function, threads_, shared_memory_),
                                          "say how many programs run at once"));
            most_programs_ =
                std::max(programs, 1) * driver_.gpus[queue.index].properties.multiprocessors;
            return NINETOOTHED_SUCCESS;
        }));
    }

    NineToothedResult launch(const Queue &queue, uint64_t *arguments, int count,
                             const int64_t *grid) const noexcept override {
        NINETOOTHED_TRY(admit(grid));
        // Triton appends two pointers: to the programs' scratch memory, and to a profiler's.
        uint64_t scratch = queue.scratch, none = 0;
        auto **parameters = static_cast<void **>(__builtin_alloca(sizeof(void *) * (count + 2)));
        for (int index = 0; index < count; ++index) {
            parameters[index] = arguments + index;
        }
        parameters[count] = program_scratch_ > 0 ? &scratch : &none;
        parameters[count + 1] = &none;
        if (tensor_maps_) {
            return start_with_maps(queue, arguments, parameters, grid);
        }
        return start(queue, parameters, grid);
    }

    NineToothedResult admit(const int64_t *grid) const noexcept override {
        if (grid[1] > max_outer_programs || grid[2] > max_outer_programs) {
            return fail(NINETOOTHED_BAD_TENSOR_SHAPE,
                        "the grid is (%" PRId64 ", %" PRId64 ", %" PRId64 "), but a GPU allows at "
                        "most 65535 programs along axes 1 and 2",
                        grid[0], grid[1], grid[2]);
        }
        return NINETOOTHED_SUCCESS;
    }

    NineToothedResult scratch_for(const int64_t *grid, int64_t &bytes) const noexcept override {
        NINETOOTHED_TRY(admit(grid));
        const int64_t programs = std::min(grid[0], most_programs_) * grid[1] * grid[2];
        if (__builtin_mul_overflow(programs, program_scratch_, &bytes) ||
            bytes > core::max_array_bytes) {
            return fail(NINETOOTHED_BAD_TENSOR_SHAPE,
                        "%" PRId64 " programs would take more than 2^60 bytes of scratch memory",
                        programs);
        }
        return NINETOOTHED_SUCCESS;
    }

private:
    NineToothedResult start(const Queue &queue, void **parameters,
                            const int64_t *grid) const noexcept {
        const int64_t programs = std::min(grid[0], most_programs_);
        if (may_start_early_) {
            const LaunchShape shape = {{unsigned(programs), unsigned(grid[1]), unsigned(grid[2])},
                                       {unsigned(threads_), 1, 1},
                                       unsigned(shared_memory_)};
            return driver_.check(launch_early(driver_, handle_, shape, queue.stream, parameters),
                                 "launch a kernel");
        }
        return driver_.check(driver_.LaunchKernel(handle_, programs, grid[1], grid[2], threads_, 1,
                                                  1, shared_memory_, queue.stream, parameters,
                                                  nullptr),
                             "launch a kernel");
    }

    // The launch copies the maps, so they may live on the stack, even while a graph is captured.
    [[gnu::noinline]] NineToothedResult start_with_maps(const Queue &queue,
                                                        const uint64_t *arguments,
                                                        void **parameters,
                                                        const int64_t *grid) const noexcept {
        auto *encoded = static_cast<EncodedTensorMap *>(__builtin_alloca_with_align(
            sizeof(EncodedTensorMap) * tensor_maps_->size(), 8 * alignof(EncodedTensorMap)));
        return in_context(queue, [&]() -> NineToothedResult {
            for (const core::TensorMap &map : *tensor_maps_) {
                NINETOOTHED_TRY(encode(driver_, map, arguments, *encoded));
                parameters[map.position] = encoded++;
            }
            return start(queue, parameters, grid);
        });
    }

    NineToothedResult find_function(Function &function) const noexcept {
        return driver_.check(driver_.KernelGetFunction(&function, handle_), "load a kernel");
    }

    // Only until the first launch. The next call then loads the image again.
    NineToothedResult unload_on_failure(NineToothedResult result) noexcept {
        if (result != NINETOOTHED_SUCCESS && was_spare_) {
            retire();
        } else if (result != NINETOOTHED_SUCCESS) {
            driver_.LibraryUnload(library_);
        }
        return result;
    }

    Status find_entry(const char *entry, const Queue &queue) noexcept {
        Status status = driver_.LibraryGetKernel(&handle_, library_, entry);
        if (status == 0 && shared_memory_ > shared_memory_without_opt_in) {
            status = driver_.KernelSetAttribute(attribute_max_dynamic_shared_memory, shared_memory_,
                                                handle_, driver_.gpus[queue.index].handle);
        }
        // The driver loads lazily, so this is where it finds out that it cannot.
        Function function;
        return status == 0 ? driver_.KernelGetFunction(&function, handle_) : status;
    }

    const Driver &driver_;
    Library library_ = nullptr;
    uint64_t digest_ = 0;
    bool was_spare_ = false;
    Function handle_ = nullptr;
    int architecture_ = 0, threads_ = 0, shared_memory_ = 0;
    bool may_start_early_ = false;
    uint64_t program_scratch_ = 0;
    int64_t most_programs_ = core::max_programs;
    const std::vector<core::TensorMap> *tensor_maps_ = nullptr;
};

class Device final : public core::Device {
public:
    NineToothedResult enter(Queue &queue) const noexcept override {
        return enter_for_launch(queue);
    }

    void leave(const Queue &queue) const noexcept override { leave_context(queue); }

    NineToothedResult load(const NineToothedKernelCode &code, const Queue &queue,
                           std::unique_ptr<core::Kernel> &kernel,
                           core::Rejection &rejection) const override {
        const Driver &driver = Driver::opened();
        auto loading = std::make_unique<Kernel>(driver);
        core::Rejection latest, passing;
        // An old driver may refuse a cubin and still compile the PTX.
        for (const auto *image : usable_images(code, driver.gpus[queue.index].properties)) {
            Status status = 0;
            const NineToothedResult result =
                loading->load(*image, program_scratch(code, *image), queue, status);
            if (result == NINETOOTHED_SUCCESS) {
                kernel = std::move(loading);
                return NINETOOTHED_SUCCESS;
            }
            (Driver::blames_image(status) ? latest : passing) =
                core::Rejection{result, ninetoothed_last_error()};
        }
        if (passing.result != NINETOOTHED_SUCCESS) {
            return fail(passing.result, "%s", passing.message.c_str());
        }
        if (latest.result != NINETOOTHED_SUCCESS) {
            latest.message +=
                ". Upgrade " + driver.describe() +
                ", or build with an older Triton: code from ptxas 13 needs driver 580";
            rejection = std::move(latest);
        }
        return NINETOOTHED_SUCCESS;
    }

    NineToothedResult refuse(const char *operator_name, const NineToothedKernelCode &code,
                             const Queue &queue) const override {
        const NineToothedGpuProperties &gpu = Driver::opened().gpus[queue.index].properties;
        std::string built;
        for (const auto *image = code.images; image != code.images + code.image_count; ++image) {
            if (image->kind == NINETOOTHED_IMAGE_SCRATCH) {
                continue;
            }
            built += (built.empty() ? "sm_" : ", sm_") + std::to_string(image->architecture) +
                     (image->kind == NINETOOTHED_IMAGE_PTX ? " PTX" : "");
            if (runs_on(*image, gpu.architecture)) {
                built += " (which needs " + std::to_string(image->shared_memory) +
                         " bytes of shared memory, of " + std::to_string(gpu.shared_memory) + ")";
            }
        }
        return fail(NINETOOTHED_DEVICE_ARCHITECTURE_NOT_SUPPORTED,
                    "%s cannot run on cuda:%d, which is sm_%d. It has code for %s; add %d to "
                    "CUDA_ARCHITECTURES",
                    operator_name, queue.index, gpu.architecture,
                    built.empty() ? "no GPU" : built.c_str(), gpu.architecture);
    }

    NineToothedResult allocate(Queue &queue, int64_t bytes, void *&memory) const noexcept override {
        return allocate_on_stream(queue, bytes, memory);
    }

    void release(const Queue &queue, void *memory) const noexcept override {
        release_on_stream(queue, memory);
    }

    NineToothedResult copy(const Queue &queue, void *to, const void *from,
                           int64_t bytes) const noexcept override {
        const Driver &driver = Driver::opened();
        if (!driver.MemcpyAsync) {
            return fail(NINETOOTHED_DEVICE_NOT_FOUND, "the CUDA driver lacks cuMemcpyAsync");
        }
        return in_context(queue, [&] {
            return driver.check(driver.MemcpyAsync(to, from, bytes, queue.stream), "copy an input");
        });
    }

    int processors(const Queue &queue) const noexcept override {
        return Driver::opened().gpus[queue.index].properties.multiprocessors;
    }

    bool needs_aligned_elements() const noexcept override { return true; }
};

} // namespace

const core::Device &device() noexcept {
    static constexpr Device instance;
    return instance;
}

} // namespace ninetoothed::cuda

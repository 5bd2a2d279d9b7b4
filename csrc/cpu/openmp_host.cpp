#include "cpu/openmp_host.hpp"

#ifdef _OPENMP

#include "core/libraries.hpp"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>

namespace ninetoothed::cpu {
namespace {

bool forked = false;
thread_local bool has_team = false;
// omp_pause_resource_all, which an older OpenMP lacks, such as the one in some wheels of torch.
std::atomic<int (*)(int kind)> end_team{nullptr};

struct Library {
    // In the order of loading. The program itself is first, and has no name.
    int position;
    const char *name;
};

Library library_of(const void *address) noexcept {
    Library found = {0, ""};
    core::visit_libraries([&](const dl_phdr_info &library) {
        const bool holds = core::holds(library, address, PF_R);
        found = {found.position + !holds, holds ? library.dlpi_name : ""};
        return holds;
    });
    return found;
}

Library openmp_library() noexcept {
    return library_of(reinterpret_cast<const void *>(&omp_get_max_threads));
}

using FileStart = std::array<char, 1024>;

// All zeros, if the file cannot be read.
FileStart read_start(const char *path) noexcept {
    FileStart text = {};
    if (std::FILE *file = std::fopen(path, "re")) {
        text[std::fread(text.data(), 1, text.size() - 1, file)] = '\0';
        std::fclose(file);
    }
    return text;
}

// Linux marks a process from `fork` until `exec`.
bool was_forked_without_exec() noexcept {
    constexpr unsigned long forked_without_exec = 0x40; // PF_FORKNOEXEC
    // The flags are the seventh field after the program's name, which may hold anything.
    const FileStart status = read_start("/proc/self/stat");
    const char *name_end = std::strrchr(status.data(), ')');
    unsigned long flags = 0;
    if (name_end && std::sscanf(name_end, ") %*c %*d %*d %*d %*d %*d %lu", &flags) == 1 && flags) {
        return (flags & forked_without_exec) != 0;
    }
    // A sandbox may show no flags. A fork still has its parent's command line, and with no /proc
    // at all the answer is yes, which costs only speed.
    char parents[48];
    std::snprintf(parents, sizeof parents, "/proc/%d/cmdline", getppid());
    return read_start("/proc/self/cmdline") == read_start(parents);
}

// The threads that we started would hang the child's own use of OpenMP, as in torch. So they end
// here, and the parent's next parallel region starts them again.
void before_fork() {
    constexpr int softly = 1; // omp_pause_soft
    if (const auto end = end_team.load(); end && has_team && !omp_in_parallel()) {
        has_team = false;
        end(softly);
    }
}

// Another library may have started the threads, so every child counts. That includes one that was
// forked before we were loaded, unless OpenMP came in with us.
[[gnu::constructor]] void watch_for_forks() {
    const bool openmp_came_first = openmp_library().position < library_of(&forked).position;
    forked = openmp_came_first && was_forked_without_exec();
    pthread_atfork(before_fork, nullptr, [] { forked = true; });
}

} // namespace

bool is_forked_child() noexcept {
    return forked;
}

void note_use_of_openmp() noexcept {
    if (has_team) {
        return;
    }
    has_team = true;
    // Idle threads wait in OpenMP's code, so it must stay even if whatever holds ours is unloaded.
    const char *name = openmp_library().name;
    if (void *handle = dlopen(*name ? name : nullptr, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE)) {
        end_team = reinterpret_cast<int (*)(int)>(dlsym(handle, "omp_pause_resource_all"));
    }
}

} // namespace ninetoothed::cpu

#endif

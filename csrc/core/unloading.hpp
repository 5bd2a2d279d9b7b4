// Freeing the runtime's tables for an operator after its library has been unloaded.
//
// A library does not say when it goes. A destructor in it would also run at exit, while other
// threads may still be calling, and libraries that are already built have none. So whenever an
// operator is first used, the runtime looks for tables whose library is gone.
#pragma once

namespace ninetoothed::core {

class Operator;

class UnloadWatch {
public:
    UnloadWatch() = default;
    UnloadWatch(const UnloadWatch &) = delete;

    // `*state` points to the owner. If `state` lies in no library, nothing is watched: whoever
    // made it calls ninetoothed_operator_release.
    void start(const Operator *owner, void *const *state) noexcept;

    // Before the state is cleared, which would make the owner look like an orphan.
    void stop() noexcept;

    static void free_orphans() noexcept;

private:
    // Marks the watches whose state is in a loaded library, and still points to their owner.
    static void mark_living() noexcept;

    const Operator *owner_ = nullptr;
    void *const *state_ = nullptr;
    UnloadWatch *next_ = nullptr;
    bool is_living_ = false;
};

} // namespace ninetoothed::core

// Writing an output that is larger than the cache straight to memory. An ordinary store first reads
// the line that it replaces, which wastes a quarter of the traffic of `c = a + b`.
#pragma once

#include <cstdint>
#include <cstring>

namespace ninetoothed::binary {

// Whether the processor can stream, and arrays of this many bytes in all would not stay cached.
bool streaming_pays(int64_t bytes, int threads) noexcept;

// Collects pieces of output, of any length and alignment, and streams the whole cache lines among
// them. Pieces that follow each other in memory share the line between them.
class StreamingWriter {
public:
    // Small pieces keep reading and writing in flight together.
    static constexpr int max_piece = 512;

    StreamingWriter() noexcept;
    StreamingWriter(const StreamingWriter &) = delete;
    StreamingWriter &operator=(const StreamingWriter &) = delete;
    ~StreamingWriter();

    // Where to put the bytes that belong at `address`.
    char *begin_piece(char *address) noexcept {
        if (address != next_) {
            flush();
            next_ = address;
            begin_ = end_ = static_cast<int>(reinterpret_cast<uintptr_t>(address) % line);
        }
        return buffer_ + end_;
    }

    void end_piece(int bytes) noexcept {
        next_ += bytes;
        end_ += bytes;
        if (end_ < line) {
            return;
        }
        if (begin_ != 0) {
            std::memcpy(next_ - (end_ - begin_), buffer_ + begin_, line - begin_);
            begin_ = line;
        }
        const int whole = end_ & -line;
        stream_(next_ - (end_ - begin_), buffer_ + begin_, whole - begin_, buffer_);
        begin_ = 0;
        end_ -= whole;
    }

private:
    static constexpr int line = 64;

    void flush() noexcept {
        if (end_ > begin_) {
            std::memcpy(next_ - (end_ - begin_), buffer_ + begin_, end_ - begin_);
        }
    }

    // Bytes `begin_` to `end_` are waiting, each at its own place within a line.
    alignas(line) char buffer_[max_piece + 2 * line];
    int begin_ = 0, end_ = 0;
    char *next_ = nullptr;
    // Streams whole lines, then moves the line after them to `rest`.
    void (*stream_)(char *to, const char *from, int bytes, char *rest);
};

} // namespace ninetoothed::binary

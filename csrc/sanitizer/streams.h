// Numbers the streams of asynchronous work, each of which is an agent with a clock of its own.
#pragma once

#include <map>
#include <stdexcept>
#include <tuple>
#include <vector>

#include "../../cubepack/include/cubepack/cpu/sanitizer_abi.h"
#include "order.h"

namespace cubepack::sanitizer {

class Streams {
public:
    struct Stream {
        AsyncWork::Kind kind;
        uint32_t thread;  // that started its first work
    };

    // `member` is the place in its gang of the block that started it. The result has no site yet.
    Access agent_of(const AsyncWork& work, unsigned member, uint32_t thread) {
        auto [found, is_new] = numbers_.try_emplace({member, work.kind, work.stream}, all_.size());
        if (is_new && all_.size() == 1u << 26) throw std::length_error("too many streams");
        if (is_new) all_.push_back({work.kind, thread});
        return {Access::in_stream | found->second, Access::stream_time | work.number, 0};
    }

    const Stream& operator[](const Access& access) const { return all_[access.thread & ~Access::in_stream]; }
    // The next gang's are new ones.
    void close_all() { numbers_.clear(); }

private:
    std::map<std::tuple<unsigned, AsyncWork::Kind, size_t>, uint32_t> numbers_;
    std::vector<Stream> all_;
};

}  // namespace cubepack::sanitizer

// The fiber stacks of one operating-system thread.
//
// Each stack's guard page takes two of the process's memory mappings, of which Linux allows 65,530. So the stacks of
// all threads share a budget, and a thread that needs room takes it from those that are between launches.
#pragma once

#include <stddef.h>

#include <atomic>

namespace cubepack::cpu {

class Stacks {
public:
    static Stacks& of_this_thread();

    // While one of these lives, no other thread takes this one's stacks away. They may nest.
    class Hold {
    public:
        explicit Hold(bool needed);
        Hold(const Hold&) = delete;
        ~Hold();

    private:
        Stacks* stacks_;
    };

    // Once the budget is spent, an optional request is refused, and a needed one waits for room. A gang's cannot wait
    // for the rest of its gang.
    enum Need { OPTIONAL, NEEDED, IN_GANG };

    // Makes room for `count` stacks, or returns false. The caller must have a Hold.
    bool reserve(unsigned count, Need need) { return count <= count_ || replace(count, need); }
    char* top(unsigned index) const;
    char* bottom() const { return base_; }

private:
    Stacks();
    ~Stacks();

    bool replace(unsigned count, Need need);
    // Whether `count` more fit the usual budget, if need be once the stacks of idle threads are gone.
    static bool has_room(unsigned count, bool evicts);
    bool map(int protection);
    bool guard_by_protection();
    bool guard_by_markers();
    void release();
    static void keep_only_own_after_fork();

    char* base_ = nullptr;
    unsigned count_ = 0, charged_ = 0, holds_ = 0;  // the second is what the budget knows of
    std::atomic<bool> in_use_{false};  // by its own thread, or by one that is taking the stacks away
    Stacks* next_;                     // in the list of all threads'
};

}  // namespace cubepack::cpu

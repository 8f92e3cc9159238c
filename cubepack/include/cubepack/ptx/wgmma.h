// wgmma. Each thread works out its own accumulators, at the wait that covers them.
//
// Until then the sums are kept apart, and a register only names its sum. So the compiler may move it to another
// register, while any other use gets the value from before.
#ifndef CUBEPACK_PTX_WGMMA_H
#define CUBEPACK_PTX_WGMMA_H

#include "cubepack/ptx/bulk.h"
#include "cubepack/ptx/matrices.h"

namespace cubepack::ptx {

constexpr u32 most_sums = 512, most_products = 32, depth_bytes = 32;

// A matrix in shared memory. Its outer axis is the rows, or for the second factor the columns.
struct Descriptor {
    u64 bits;
    bool is_transposed;  // the outer axis is the dense one

    u32 field(int shift) const { return (bits >> shift & 0x3fff) << 4; }

    u32 address(u32 outer, u32 depth, u32 item_size) const {
        const u32 span = bits >> 62 ? 256 >> (bits >> 62) : 0, width = span ? span : chunk_bytes;
        const u32 across = is_transposed ? depth : outer, along = (is_transposed ? outer : depth) * item_size;
        const bool swapped = is_transposed && !span;
        const u32 by_eight = field(swapped ? 16 : 32), by_width = field(swapped ? 32 : 16);
        const u32 offset = across % 8 * width + across / 8 * by_eight + along % width + along / width * by_width;
        return swizzled(field(0) + offset, span, bits >> 49 & 7) % shared_end;
    }

    template <class Of> void read_line(const Thread& t, u32 outer, double* values) const {
        constexpr u32 size = Of::bits / 8;
        u32 words[depth_bytes / 4];
        for (u32 at = 0, step = is_transposed ? size : chunk_bytes; at < depth_bytes; at += step) {
            void* to = reinterpret_cast<u8*>(words) + at;
            const void* from = pointer_to(t.window + address(outer, at / size, size));
            is_transposed ? __builtin_memcpy(to, from, size) : __builtin_memcpy(to, from, chunk_bytes);
        }
        for (u32 k = 0; k < depth_bytes / size; ++k) values[k] = Of::get(words, k);
    }

    void announce(const Thread& t, const AsyncWork& work, u32 first, u32 count, u32 item_size, u32 site) const {
        const u32 items = chunk_bytes / item_size;
        Announcer reads(work, AsyncWork::reads, site);
        for (u32 outer = first; outer < first + count; outer += is_transposed ? items : 1)
            for (u32 depth = 0; depth < depth_bytes / item_size; depth += is_transposed ? 1 : items)
                reads.add(t.window + address(outer, depth, item_size), chunk_bytes);
        reads.flush();
    }
};

// A register that is an accumulator, or a copy of one.
struct Accumulator {
    u32 value, sum;  // one more than the number of its sum, or 0
};

struct Sum {
    u32 value, group, site;  // of the last instruction that adds to it
};

struct Multiplication {
    Descriptor a, b;
    bool has_a_in_registers, adds, negates, saturates;
    u32 a_rows[2][depth_bytes / 4];
    void (*carry_out)(const Thread&, const Multiplication&, Sum*);
    u32 group;
    u16 sums[128];
};

template <u32 columns, class OfD, class OfA, class OfB> struct WideProduct {
    static constexpr u32 column_count = columns, item_size = OfA::bits / 8, depth = depth_bytes / item_size;
    static constexpr u32 registers = columns / 2 * OfD::bits / 32;

    static void carry_out(const Thread& t, const Multiplication& given, Sum* sums) {
        double a[2][depth], b[depth];
        u32 d[registers];
        for (u32 half = 0; half < 2; ++half) {
            if (!given.has_a_in_registers) given.a.read_line<OfA>(t, t.warp % 4 * 16 + t.lane / 4 + 8 * half, a[half]);
            else
                for (u32 k = 0; k < depth; ++k) a[half][k] = OfA::get(given.a_rows[half], k);
        }
        for (u32 k = 0; k < registers; ++k) d[k] = sums[given.sums[k]].value;
        for (u32 own = 0; own < columns / 4; ++own) {
            given.b.read_line<OfB>(t, own / 2 * 8 + t.lane % 4 * 2 + own % 2, b);
            for (u32 half = 0; half < 2; ++half) {
                const u32 element = own / 2 * 4 + half * 2 + own % 2;
                double total = 0;
                for (u32 k = 0; k < depth; ++k) total += a[half][k] * b[k];
                total = (given.negates ? -total : total) + (given.adds ? OfD::get(d, element) : 0);
                OfD::set(d, element, total, given.saturates);
            }
        }
        for (u32 k = 0; k < registers; ++k) sums[given.sums[k]].value = d[k];
    }
};

// What one thread has in flight.
struct Pipeline {
    Sum sums[most_sums] = {};
    Multiplication waiting[most_products];
    u32 started = 0, finished = 0, cursor = 0;

    void finish_oldest(const Thread& t) {
        const Multiplication& oldest = waiting[finished++ % most_products];
        oldest.carry_out(t, oldest, sums);
    }

    u32 free_sum(const Thread& t) {
        for (u32 tries = 0; tries < most_sums; ++tries)
            if (sums[++cursor % most_sums].group <= t.products_done) return cursor % most_sums;
        fail(t, "more than %u registers have a wgmma in flight", most_sums);
    }

    // Finishes the groups up to this one, and gives the registers their sums.
    CUBEPACK_PTX_APART void finish(const Thread& t, u32 group, Accumulator* registers, u32 count) {
        while (finished != started && waiting[finished % most_products].group <= group) finish_oldest(t);
        for (Accumulator* each = registers; each < registers + count; ++each)
            if (each->sum && sums[each->sum - 1].group <= group)
                *each = {sums[each->sum - 1].value, 0};
    }

    // For code in which the registers cannot be followed from an instruction to its wait.
    void finish_now(const Thread& t, Accumulator* registers, u32 count) {
        finish(t, ~0u, registers, count);
        for (Sum& sum : sums) sum.group = 0;
    }

    void check_use(const Accumulator& used, u32 site) const {
        if (used.sum)
            cubepack_hooks->report_race("an accumulator is used before the wgmma.wait_group that covers it",
                                        caller_at(sums[used.sum - 1].site), caller_at(site));
    }
};

// Of a register that a wgmma has as part of its first factor.
struct LastReader {
    u32 group, site;

    void check_write(const Thread& t, u32 writer) const {
        if (group > t.products_done)
            cubepack_hooks->report_race(
                "an operand's register is overwritten before the wgmma.wait_group that covers it",
                caller_at(site), caller_at(writer));
    }
};

struct Quarter : WholeWarp {
    const u32* registers;
    Multiplication* product;
};

// Four lanes hold two rows between them, and each needs all of both.
inline void gather_rows(Quarter* const* lanes) {
    for (u32 lane = 0; lane < 32; ++lane)
        for (u32 half = 0; half < 2; ++half)
            for (u32 word = 0; word < 8; ++word)
                lanes[lane]->product->a_rows[half][word] =
                    lanes[lane / 4 * 4 + word % 4]->registers[word / 4 * 2 + half];
}

inline AsyncWork of_warpgroup(const Thread& t, u32 group) { return {AsyncWork::wgmma, own_rank(t), t.warp / 4, group}; }

// `a_registers` is null if the first factor is in shared memory. `which` lists the accumulators among `registers`.
template <class Shape>
CUBEPACK_PTX_APART void start_product(Thread& t, Pipeline& pipeline, Multiplication given, const u32* a_registers,
                                      Accumulator* registers, const u16* which, u32 site) {
    if ((t.warp / 4 + 1) * warpgroup_size > t.host->block[0] * t.host->block[1] * t.host->block[2])
        refuse(t, "barrier", site, "wgmma needs all %u threads of a warpgroup", warpgroup_size);
    given.carry_out = Shape::carry_out, given.group = t.product_groups + 1;
    if ((given.has_a_in_registers = a_registers)) {
        Quarter own{{}, a_registers, &given};
        meet_whole<Quarter, gather_rows>(t, own, site);
    }
    for (u32 k = 0; k < Shape::registers; ++k) {
        Accumulator& each = registers[which[k]];
        if (!each.sum) each.sum = pipeline.free_sum(t) + 1, pipeline.sums[each.sum - 1].value = each.value;
        pipeline.sums[each.sum - 1].group = given.group, pipeline.sums[each.sum - 1].site = site;
        given.sums[k] = each.sum - 1;
    }
    if (pipeline.started - pipeline.finished == most_products) pipeline.finish_oldest(t);
    pipeline.waiting[pipeline.started++ % most_products] = given;
    if constexpr (checked) {
        if (!t.has_fenced_products)
            cubepack_hooks->report_race("no wgmma.fence comes before the first wgmma", caller_at(site),
                                        caller_at(site));
        Warpgroup& group = backlog_of(t).warpgroups[t.warp / 4];
        const AsyncWork work = of_warpgroup(t, given.group);
        const u32 number = ++t.products_started;
        if (u32& known = group.announced_by_warp[t.warp % 4]; !a_registers && known < number)
            known = number, given.a.announce(t, work, t.warp % 4 * 16, 16, Shape::item_size, site);
        if (group.announced < number)
            group.announced = number, given.b.announce(t, work, 0, Shape::column_count, Shape::item_size, site);
    }
    t.last_product_group = given.group;
}

inline void describe_warpgroup(const unsigned* meetings, char* text, unsigned room) {
    snprintf(text, room, "the rest of its warpgroup, of whose %u threads %u have come to a wgmma.wait_group",
             warpgroup_size, reinterpret_cast<const Warpgroup*>(meetings)->arrived);
}

// One thread's wait speaks for the warpgroup: it may free the operands. So none goes on until all have read them.
CUBEPACK_PTX_APART void wait_for_products(Thread& t, Pipeline* pipeline, Accumulator* registers, u32 count,
                                          u32 groups_left, u32 site) {
    if (t.product_groups <= t.products_done + groups_left) return;
    const bool had_work = t.last_product_group > t.products_done;
    t.products_done = t.product_groups - groups_left;
    if (!had_work) return;
    if (pipeline) pipeline->finish(t, t.products_done, registers, count);
    Warpgroup& group = backlog_of(t).warpgroups[t.warp / 4];
    const u32 meetings = group.meetings;
    ++t.waits, ++t.host->progress;
    if (++group.arrived == warpgroup_size) group.arrived = 0, ++group.meetings;
    enter_site(site);
    while (group.meetings == meetings) t.host->services->poll(t.host, &group.meetings, describe_warpgroup);
    leave_site();
    if constexpr (checked) cubepack_hooks->async_done(of_warpgroup(t, t.products_done), nullptr);
}

}  // namespace cubepack::ptx

#endif

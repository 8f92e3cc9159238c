// Reads what the compiler says about each kernel out of a cubin, which is an ELF file.
#include <elf.h>

#include <algorithm>

#include "driver.h"

namespace {

// A .nv.info section is a list of records: format, attribute, two bytes, and for SIZED that many more bytes.
constexpr uint8_t SIZED = 4;
enum InfoAttribute : uint8_t { MAX_THREADS = 0x05, PARAMETER = 0x17, REGISTERS_USED = 0x2f, WIDE_PARAMETER = 0x45 };
constexpr uint8_t IS_ENTRY = 0x10;  // in st_other
constexpr uint8_t CUDA_12_ABI = 7;
constexpr unsigned RESERVED_SHARED_BYTES = 1024;

template <class T>
T load(const char* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

struct Elf {
    const char* bytes;
    std::vector<Elf64_Shdr> sections;
    std::map<std::string, Elf64_Shdr> named;

    explicit Elf(const char* image) : bytes(image) {
        const auto header = load<Elf64_Ehdr>(bytes);
        for (size_t i = 0; i < header.e_shnum; ++i)
            sections.push_back(load<Elf64_Shdr>(bytes + header.e_shoff + i * header.e_shentsize));
        for (const auto& section : sections) named[text(header.e_shstrndx, section.sh_name)] = section;
    }
    std::string text(size_t table, size_t offset) const { return bytes + sections[table].sh_offset + offset; }
    Elf64_Shdr section(const std::string& name) const {
        auto found = named.find(name);
        return found == named.end() ? Elf64_Shdr{} : found->second;
    }
};

template <class Visit>
void each_record(const Elf& elf, const std::string& section, Visit visit) {
    const Elf64_Shdr info = elf.section(section);
    for (const char *at = elf.bytes + info.sh_offset, *end = at + info.sh_size; at < end;) {
        const uint8_t format = at[0], what = at[1];
        const char* payload = at + 4;
        at = payload + (format == SIZED ? load<uint16_t>(at + 2) : 0);
        visit(what, payload);
    }
}

KernelImage read_kernel(const Elf& elf, const std::string& name, size_t symbol) {
    KernelImage kernel{name, {}};
    each_record(elf, ".nv.info", [&](uint8_t what, const char* payload) {
        if (what == REGISTERS_USED && load<uint32_t>(payload) == symbol)
            kernel.registers = load<uint32_t>(payload + 4);
    });
    each_record(elf, ".nv.info." + name, [&](uint8_t what, const char* payload) {
        if (what == PARAMETER || what == WIDE_PARAMETER) {
            const size_t ordinal = load<uint16_t>(payload + 4);
            const unsigned size =
                what == PARAMETER ? load<uint32_t>(payload + 8) >> 18 : load<uint16_t>(payload + 8);
            kernel.parameters.resize(std::max(kernel.parameters.size(), ordinal + 1));
            kernel.parameters[ordinal] = {load<uint16_t>(payload + 6), size};
        } else if (what == MAX_THREADS) {
            const auto bounds = load<Dim3>(payload);
            kernel.max_threads = std::min(kernel.max_threads, bounds[0] * bounds[1] * bounds[2]);
        }
    });
    // From sm_90 on, a kernel's shared section starts with the part that the system reserves.
    const size_t shared = elf.section(".nv.shared." + name).sh_size;
    // CUDA 12.6 gives that no section of its own, and has the architecture in the flags' low byte.
    const auto header = load<Elf64_Ehdr>(elf.bytes);
    const bool is_old = header.e_ident[EI_ABIVERSION] == CUDA_12_ABI;
    kernel.architecture = header.e_flags >> (is_old ? 0 : 8) & 0xff;
    const bool reserves = elf.named.count(".nv.shared.reserved.0") || (is_old && kernel.architecture >= 90);
    const bool has_reserve = reserves && shared >= RESERVED_SHARED_BYTES;
    kernel.static_shared_bytes = shared - (has_reserve ? RESERVED_SHARED_BYTES : 0);
    return kernel;
}

}  // namespace

bool recorder::parse_cubin(const void* image, Cubin& cubin) {
    if (!image || std::strncmp((const char*)image, ELFMAG, SELFMAG) != 0) return false;
    const Elf elf((const char*)image);
    const Elf64_Shdr symbols = elf.section(".symtab");
    for (size_t at = 0; at < symbols.sh_size; at += sizeof(Elf64_Sym)) {
        const auto symbol = load<Elf64_Sym>(elf.bytes + symbols.sh_offset + at);
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= elf.sections.size()) continue;
        const std::string name = elf.text(symbols.sh_link, symbol.st_name);
        const Elf64_Shdr& home = elf.sections[symbol.st_shndx];
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC) {
            if (symbol.st_other & IS_ENTRY)
                cubin.kernels.push_back(read_kernel(elf, name, at / sizeof(Elf64_Sym)));
        } else if (symbol.st_size) {
            cubin.globals[name] =
                home.sh_type == SHT_NOBITS
                    ? std::string(symbol.st_size, '\0')
                    : std::string(elf.bytes + home.sh_offset + symbol.st_value, symbol.st_size);
        }
    }
    return true;
}

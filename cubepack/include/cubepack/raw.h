// Has the compiler describe a kernel's parameters, as text that codegen/raw_parameters.py finds in the binary.
//
// One line for each parameter, with tabs between its fields: how it is passed and its type; then the
// category, size, alignment and type of its element. A pointer's element is what it points to, and a
// value is its own. A class shaped like CuPy's CArray adds four fields for its items, and four for how they lie.
// One shaped like torch's accessor adds those four for its items, whether they are const, and the size of its index.
#ifndef CUBEPACK_RAW_H
#define CUBEPACK_RAW_H

#define CUBEPACK_CONSTANT __host__ __device__ constexpr

namespace cubepack::raw {

// Counts every character, and keeps those that fit: a first pass with no room gives the length.
template <unsigned text_room> struct Text {
    char characters[text_room + 1] = {};
    unsigned written = 0;

    CUBEPACK_CONSTANT void put(char character) {
        if (written < text_room) characters[written] = character;
        ++written;
    }
    CUBEPACK_CONSTANT void put_field(const char* field) {
        while (*field) put(*field++);
        put('\t');
    }
    CUBEPACK_CONSTANT void put_number(unsigned long long number) {
        for (int shift = 60; shift >= 0; shift -= 4) put("0123456789abcdef"[number >> shift & 15]);
        put('\t');
    }
};

template <class Ty> CUBEPACK_CONSTANT const char* spelled() { return __PRETTY_FUNCTION__; }

// An opaque struct, void and a function have no size.
template <class Ty, class = decltype(sizeof(0))> struct Extent {
    static constexpr unsigned long long bytes = 0, aligned_to = 1;
};
template <class Ty> struct Extent<Ty, decltype(sizeof(Ty[1]))> {
    static constexpr unsigned long long bytes = sizeof(Ty), aligned_to = alignof(Ty);
};

template <class Ty, class... Choices> constexpr bool among = false;
template <class Ty, class Other, class... Rest> constexpr bool among<Ty, Other, Rest...> = among<Ty, Rest...>;
template <class Ty, class... Rest> constexpr bool among<Ty, Ty, Rest...> = true;

template <class Ty> CUBEPACK_CONSTANT const char* category() {
    if constexpr (__is_enum(Ty)) return category<__underlying_type(Ty)>();
    else if (among<Ty, bool>) return "bool";
    else if (among<Ty, float, double>) return "f";
    else if (among<Ty, char, signed char, short, int, long, long long, wchar_t>) return "i";
    else if (among<Ty, unsigned char, unsigned short, unsigned, unsigned long, unsigned long long>)
        return "u";
    else return among<Ty, char16_t, char32_t> ? "u" : "other";
}

// The element without qualifiers and array bounds.
template <class Ty, bool is_const = false> struct Element {
    using type = Ty;
    static constexpr bool constant = is_const;
};
template <class Ty, bool is_const> struct Unbounded : Element<Ty, is_const> {};
template <class Ty, decltype(sizeof(0)) bound, bool is_const>
struct Unbounded<Ty[bound], is_const> : Unbounded<Ty, is_const> {};
template <class Ty> struct Pointee : Unbounded<Ty, false> {};
template <class Ty> struct Pointee<const Ty> : Unbounded<Ty, true> {};
template <class Ty> struct Pointee<volatile Ty> : Unbounded<Ty, false> {};
template <class Ty> struct Pointee<const volatile Ty> : Unbounded<Ty, true> {};

template <class Ty> struct Parameter : Element<Ty> {
    static CUBEPACK_CONSTANT const char* passed() { return "value"; }
};
template <class Ty> struct Parameter<Ty*> : Pointee<Ty> {
    static CUBEPACK_CONSTANT const char* passed() { return Pointee<Ty>::constant ? "const" : "pointer"; }
};
template <class Ty> struct Parameter<Ty&> : Pointee<Ty> {
    static CUBEPACK_CONSTANT const char* passed() { return "reference"; }
};

template <class Item, class Out> CUBEPACK_CONSTANT void describe_element(Out& text) {
    text.put_field(category<Item>());
    text.put_number(Extent<Item>::bytes);
    text.put_number(Extent<Item>::aligned_to);
    text.put_field(spelled<Item>());
}

template <class Ty> struct Strided {
    template <class Out> static CUBEPACK_CONSTANT void describe(Out&) {}
};
// Matched by its shape, since declaring CArray here would take the name from the user.
template <template <class, int, bool, bool> class Array, class Item, int axes, bool dense, bool narrow>
struct Strided<Array<Item, axes, dense, narrow>> {
    template <class Out> static CUBEPACK_CONSTANT void describe(Out& text) {
        describe_element<typename Pointee<Item>::type>(text);
        text.put_number(Pointee<Item>::constant);
        text.put_number(axes);
        text.put_number(dense);
        text.put_number(narrow);
    }
};

template <class Ty> __host__ __device__ Ty& any();

// torch's packed accessors, matched by their members. Each is a pointer, and then its sizes and its strides.
template <class Ty, class = void> struct Accessor {
    template <class Out> static CUBEPACK_CONSTANT void describe(Out&) {}
};
template <class Ty> struct Accessor<Ty, decltype(void(any<Ty>().stride(0)), void(*any<typename Ty::PtrType>()))> {
    template <class Out> static CUBEPACK_CONSTANT void describe(Out& text) {
        using Item = Parameter<decltype(*any<typename Ty::PtrType>())>;
        describe_element<typename Item::type>(text);
        text.put_number(Item::constant);
        text.put_number(sizeof(any<Ty>().stride(0)));
    }
};

template <class Ty, class Out> CUBEPACK_CONSTANT void describe(Out& text) {
    text.put_field(Parameter<Ty>::passed());
    text.put_field(spelled<Ty>());
    describe_element<typename Parameter<Ty>::type>(text);
    Strided<Ty>::describe(text);
    Accessor<Ty>::describe(text);
    text.put('\n');
}

template <unsigned text_room, class... Params>
CUBEPACK_CONSTANT Text<text_room> description(unsigned number, void (*)(Params...)) {
    Text<text_room> text;
    text.put('\1');
    text.put_field("cubepack parameters");
    text.put_number(number);
    text.put('\n');
    (describe<Params>(text), ...);
    return text;
}

// Picks the kernel from among overloads that return something, as when it is called `round`.
template <class... Params> CUBEPACK_CONSTANT auto kernel_among(void (*function)(Params...)) {
    return function;
}

// A Global learns of the fields that its call names from the parameters of this kernel, which never runs.
template <class... Params> __global__ void fields(Params...) {}

#ifdef __CUDACC_RTC__  // NVRTC 13.0 and earlier have no offsetof of any spelling
#define CUBEPACK_OFFSET(field, ...) __INTADDR__(&((__VA_ARGS__*)0)->field)
#else
#define CUBEPACK_OFFSET(field, ...) __builtin_offsetof(__VA_ARGS__, field)
#endif

template <long long number> struct Number {};
template <class Ty> struct Whole {};  // an array, which as a parameter would pass for a pointer
template <class Ty> struct Field { using type = Ty; };
template <class Ty> struct Field<const Ty> : Field<Ty> {};
template <class Ty> struct Field<Ty&> : Field<Ty> {};
template <class Ty, decltype(sizeof(0)) bound> struct Field<Ty[bound]> { using type = Whole<Ty[bound]>; };
template <class Ty, decltype(sizeof(0)) bound> struct Field<const Ty[bound]> : Field<Ty[bound]> {};
template <class Ty> using FieldType = typename Field<Ty>::type;

template <unsigned at, class Function> struct Nth;
template <class First, class... Rest> struct Nth<0, void (*)(First, Rest...)> { using type = First; };
template <unsigned at, class First, class... Rest>
struct Nth<at, void (*)(First, Rest...)> : Nth<at - 1, void (*)(Rest...)> {};
template <unsigned at, class Function> using ParameterAt = typename Nth<at, Function>::type;

// Whether a struct has default values, and more members than there are `Named`.
struct Anything {
    template <class Ty> __host__ __device__ operator Ty() const;
};
template <class Ty, class, class... Named> constexpr bool has_more = false;
template <class Ty, class... Named>
constexpr bool has_more<Ty, decltype(void(Ty{{Anything()}, {Named()}...})), Named...> = true;
template <class Ty, class... Named>
using LosesDefaults = Number<!__is_trivially_constructible(Ty) && has_more<Ty, void, Named...>>;

}  // namespace cubepack::raw

#undef CUBEPACK_CONSTANT

#ifdef CUBEPACK_CPU
#define CUBEPACK_KEPT __attribute__((visibility("default")))
#else
#define CUBEPACK_KEPT __device__
#endif

#define CUBEPACK_DESCRIBE(number, ...)                                                             \
    using cubepack_kernel_##number = decltype(::cubepack::raw::kernel_among(&__VA_ARGS__));        \
    CUBEPACK_KEPT auto cubepack_parameters_##number = ::cubepack::raw::description<                \
        ::cubepack::raw::description<0>(number, cubepack_kernel_##number()).written>(              \
        number, cubepack_kernel_##number());

#endif

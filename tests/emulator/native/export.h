// Appended to a kernel file: entry points, and each signature as the compiler sees it.
#pragma once

#define EMU_UNCHECKED __attribute__((no_sanitize("thread", "undefined")))
#define EMU_EXPORT extern "C" __attribute__((visibility("default"))) EMU_UNCHECKED

// Mirrored in compiler.py. The kinds are NumPy's: b, i, u, f, and V for a struct or void.
struct emu_Parameter { char kind; bool is_pointer, is_const; int size; };

template <class T> constexpr emu_Parameter emu_describe(T*) {
    if constexpr (__is_class(T)) return {'V', false, false, sizeof(T)};
    else return {__is_same(T, bool) ? 'b' : T(0.5) != T(0) ? 'f' : T(-1) < T(0) ? 'i' : 'u', false, false, sizeof(T)};
}
constexpr emu_Parameter emu_describe(void*) { return {'V', false, false, 1}; }
template <class T> constexpr emu_Parameter emu_describe(T**) {
    return {emu_describe((T*)nullptr).kind, true, false, emu_describe((T*)nullptr).size};
}
template <class T> constexpr emu_Parameter emu_describe(const T**) {
    return {emu_describe((T*)nullptr).kind, true, true, emu_describe((T*)nullptr).size};
}

template <class... Ts> EMU_UNCHECKED int emu_describe_all(void (*)(Ts...), emu_Parameter* out) {
    static constexpr emu_Parameter parameters[] = {emu_describe((Ts*)nullptr)..., {}};
    __builtin_memcpy(out, parameters, sizeof parameters);
    return sizeof...(Ts);
}

template <int...> struct emu_Indices {};
template <class... Ts, int... Is>
EMU_UNCHECKED void emu_call(void (*kernel)(Ts...), void** arguments, emu_Indices<Is...>) { kernel(*(Ts*)arguments[Is]...); }
template <class... Ts> auto emu_indices(void (*)(Ts...)) -> emu_Indices<__integer_pack(int(sizeof...(Ts)))...>;

#define EMU_KERNEL(name, most_threads)                                                                    \
    EMU_EXPORT int emu_most_threads_##name() { return most_threads; }                                     \
    EMU_EXPORT int emu_signature_##name(emu_Parameter* out) { return emu_describe_all(name, out); }       \
    EMU_EXPORT void emu_run_##name(void** arguments) { emu_call(name, arguments, decltype(emu_indices(name))()); }

// Where the shared variables and the file's constants lie.
__attribute__((used)) thread_local char emu_anchor;
extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];
EMU_EXPORT void* emu_anchor_address() { return &emu_anchor; }
EMU_EXPORT void* emu_image_start() { return __ehdr_start; }
EMU_EXPORT void* emu_image_end() { return _end; }

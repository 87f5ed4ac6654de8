//! Stand-ins for the parts of C's library that NVRTC lacks.

pub(super) const FILE: &str = "ignis_c_names.cuh";
pub(super) const TEXT: &str = include_str!("c_names.cuh");

const C: &str = "#include <ignis_c_names.cuh>\n";
const CSTDINT: &str = "#include <ignis_c_names.cuh>
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::intptr_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t;
}
";
const CSTDDEF: &str = "namespace std { using ::size_t; using ::ptrdiff_t; }\n";

/// The functions of the empty ones are built into NVRTC.
pub(super) const HEADERS: [(&str, &str); 19] = [
    ("stdint.h", C),
    ("limits.h", C),
    ("float.h", C),
    ("math.h", C),
    ("cstdint", CSTDINT),
    ("climits", C),
    ("cfloat", C),
    ("cmath", C),
    ("cstddef", CSTDDEF),
    ("stddef.h", ""),
    ("stdbool.h", ""),
    ("stdio.h", ""),
    ("stdlib.h", ""),
    ("string.h", ""),
    ("assert.h", ""),
    ("cstdio", ""),
    ("cstdlib", ""),
    ("cstring", ""),
    ("cassert", ""),
];

/// Whether a compiler's log mentions a name that is supplied here.
pub(super) fn appear_in(log: &str) -> bool {
    let typedefs = TEXT.lines().filter_map(|line| line.strip_suffix(';')?.rsplit(' ').next());
    let macros = TEXT.lines().filter_map(|l| l.strip_prefix("#define ")?.split([' ', '(']).next());
    typedefs.chain(macros).any(|name| log.contains(name))
}

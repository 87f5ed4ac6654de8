/// A product's operands as addresses. Those that it does not have are null.
#[derive(Clone, Copy)]
pub(crate) struct Pointers {
    pub(crate) a: *const u8,
    pub(crate) b: *const u8,
    pub(crate) c: *const u8,
    pub(crate) d: *mut u8,
    pub(crate) saved: *mut u8,
    pub(crate) bias: *const u8,
    pub(crate) scales: [*const u8; 2],
    /// On the host, unless the problem has device scalars.
    pub(crate) alpha: *const u8,
    pub(crate) beta: *const u8,
    pub(crate) workspace: *mut u8,
    /// Whether β may differ from 0, so that `c` is read.
    pub(crate) adds: bool,
    /// Whether `a` and `b` are frozen.
    pub(crate) frozen: [bool; 2],
}

impl Pointers {
    /// Takes the first `bytes` of the workspace, and leaves the rest to the work that follows.
    pub(crate) fn take_scratch(&mut self, bytes: usize) -> *mut u8 {
        let start = self.workspace;
        self.workspace = start.wrapping_add(bytes);
        start
    }
}

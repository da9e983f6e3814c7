//! Lua's allocator, and the limit on it.

use std::alloc::{self, Layout};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::null_mut;

use mlua::ffi;

use super::{Error, Result, Shared, native};

/// No limit is higher. Adding to a table raises an error past 2^26 fields, and that many do not fit in this.
const MAX_LIMIT_BYTES: usize = 2 << 30;
/// Whatever fills this much takes long, so a checkpoint follows it.
const LARGE_BYTES: usize = 256 << 10;
/// That of a pointer or a double.
const ALIGN: usize = 8;

pub(super) struct Heap {
    used_bytes: Cell<usize>,
    limit_bytes: Cell<usize>,
    /// Lua code is running, which a refusal may unwind.
    may_refuse: Cell<bool>,
    main: Cell<*mut ffi::lua_State>,
}

impl Heap {
    pub(super) fn new() -> Heap {
        let (used_bytes, limit_bytes, may_refuse) = Default::default();
        Heap { used_bytes, limit_bytes, may_refuse, main: Cell::new(null_mut()) }
    }

    pub(super) fn start(&self, main: *mut ffi::lua_State, uncounted_bytes: usize) {
        self.main.set(main);
        self.used_bytes.update(|used| used - uncounted_bytes);
    }

    #[inline]
    pub(super) fn used_bytes(&self) -> usize {
        self.used_bytes.get()
    }

    #[inline]
    pub(super) fn limit_bytes(&self) -> usize {
        self.limit_bytes.get()
    }

    #[inline]
    pub(super) fn set_limit(&self, bytes: usize) {
        self.limit_bytes.set(bytes.min(MAX_LIMIT_BYTES));
    }

    #[inline]
    pub(super) fn allow_refusals(&self, may_refuse: bool) {
        self.may_refuse.set(may_refuse);
    }

    #[inline]
    fn has_room(&self, bytes: usize) -> bool {
        self.used_bytes().saturating_add(bytes) <= self.limit_bytes()
    }

    #[inline]
    pub(super) fn reserve(&self, bytes: usize) -> Result<()> {
        if self.has_room(bytes) { Ok(()) } else { Err(Error::out_of_memory()) }
    }
}

/// # Safety
///
/// `shared` is the interpreter's [`Shared`], and `block` is null or came from here with `old_bytes`.
pub(super) unsafe extern "C" fn allocate(
    shared: *mut c_void,
    block: *mut c_void,
    old_bytes: usize,
    new_bytes: usize,
) -> *mut c_void {
    // SAFETY: the caller's promises. A size is one that a layout has had, or is within the limit, or twice
    // one of those. Lua allows a hook to be set at any time.
    unsafe {
        let heap = &(*shared.cast::<Shared>()).heap;
        let layout = |bytes| Layout::from_size_align_unchecked(bytes, ALIGN);
        if new_bytes > old_bytes && heap.may_refuse.get() && !heap.has_room(new_bytes - old_bytes) {
            return null_mut();
        }
        // Closing frees the uncounted bytes too.
        heap.used_bytes.update(|used| used.wrapping_add(new_bytes).wrapping_sub(old_bytes));
        if new_bytes == 0 {
            if !block.is_null() {
                alloc::dealloc(block.cast(), layout(old_bytes));
            }
            return null_mut();
        }
        if new_bytes >= LARGE_BYTES && !heap.main.get().is_null() {
            native::set_hook(heap.main.get(), 1);
        }
        let new = if block.is_null() {
            alloc::alloc(layout(new_bytes))
        } else {
            alloc::realloc(block.cast(), layout(old_bytes), new_bytes)
        };
        if new.is_null() {
            alloc::handle_alloc_error(layout(new_bytes));
        }
        new.cast()
    }
}

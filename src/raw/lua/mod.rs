//! Lua 5.1's stack behind safe types. mlua's own types keep every string and table in a side stack and
//! protect every allocation, which costs more than a short script does.
//!
//! Lua raises an error with `longjmp`, which must never pass a Rust frame that owns something. So:
//!
//! - [`Stack`] calls only what cannot raise. It reads and writes tables without metamethods, checks keys and
//!   the stack's room itself, and runs Lua code under `lua_pcall`.
//! - The allocator refuses nothing while Rust code runs. [`Stack`] checks the limit before it allocates.
//! - Lua makes a few messages where nothing would catch a refusal, so those exist from the start.
//! - A [`Native`] returns its error, which is raised once its frames are gone. A panic is caught there too,
//!   and resumed in the Rust code that called Lua.
//! - No finalizer can run inside an allocation, since Lua code has no way to make a userdata. Nor can it load
//!   bytecode, which Lua trusts.
//!
//! Lua's own `unpack` and pattern matching have faults, so an embedder guards or replaces them.

mod error;
mod heap;
mod native;
mod read;
mod stack;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::cell::Cell;
use std::ffi::CStr;
use std::rc::Rc;

use mlua::ffi;

pub(crate) use error::{Error, Result};
use heap::Heap;
pub(crate) use native::Native;
pub(crate) use read::Value;
pub(crate) use stack::{ELEMENT_BYTES, Slot, Stack};

/// Lua collects whenever its heap has doubled, and each collection marks all the libraries. An untouched
/// block that counts as live makes that rare, and is small enough for the garbage to stay in the processor's
/// cache.
const BALLAST_BYTES: usize = 64 << 10;

/// `lua_pcall` and `lua_resume` make these outside their own protection, where a failed allocation would end
/// the process. Making a string that exists allocates nothing.
const UNPROTECTED_MESSAGES: [&CStr; 3] =
    [c"C stack overflow", c"cannot resume non-suspended coroutine", c"error in error handling"];

/// What all the coroutines of an interpreter have in common.
struct Shared {
    heap: Heap,
    /// Called at intervals while Lua code runs. Its error is raised in that code.
    checkpoint: Native,
    /// On its way from a native to the Rust code that called Lua.
    panic: Cell<Option<Box<dyn Any + Send>>>,
}

/// An interpreter with the base, coroutine, table, string, math and os libraries.
pub(crate) struct Lua {
    state: *mut ffi::lua_State,
    /// The allocator has its address.
    shared: Rc<Shared>,
    kept: Slot,
}

impl Lua {
    /// What `set_up` leaves on the stack stays there, as the arguments of every [`Lua::with`].
    pub(crate) fn new(checkpoint: Native, set_up: impl FnOnce(&mut Stack) -> Result<()>) -> Result<Lua> {
        let shared = Rc::new(Shared { heap: Heap::new(), checkpoint, panic: Cell::new(None) });
        // SAFETY: `shared` outlives the state. Nothing here can raise, since every allocation succeeds, and
        // at most two of the stack's first twenty slots are in use.
        let state = unsafe {
            let state = ffi::lua_newstate(heap::allocate, Rc::as_ptr(&shared).cast_mut().cast());
            for open in [
                ffi::luaopen_base,
                ffi::luaopen_table,
                ffi::luaopen_string,
                ffi::luaopen_math,
                ffi::luaopen_os,
            ] {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            for name in [c"newproxy", c"load", c"loadstring", c"loadfile", c"dofile"] {
                ffi::lua_pushnil(state);
                ffi::lua_setglobal(state, name.as_ptr());
            }
            for message in UNPROTECTED_MESSAGES {
                ffi::lua_pushboolean(state, 1);
                ffi::lua_setfield(state, ffi::LUA_REGISTRYINDEX, message.as_ptr());
            }
            ffi::lua_newuserdata(state, BALLAST_BYTES);
            ffi::lua_setfield(state, ffi::LUA_REGISTRYINDEX, c"ballast".as_ptr());
            native::set_hook(state, 1);
            state
        };
        shared.heap.start(state, BALLAST_BYTES);
        let mut lua = Lua { state, shared, kept: 0 };
        lua.kept = lua.with(usize::MAX, |stack| set_up(stack).map(|()| stack.top()))?;
        Ok(lua)
    }

    /// The limit is on the whole heap, garbage included.
    #[inline]
    pub(crate) fn with<R>(&mut self, limit_bytes: usize, work: impl FnOnce(&mut Stack) -> R) -> R {
        self.shared.heap.set_limit(limit_bytes);
        // SAFETY: no Lua code is running, so the frame is the state's first. It has at least `kept` values,
        // and room for twenty.
        let mut stack = unsafe {
            ffi::lua_settop(self.state, self.kept as _);
            Stack::new(self.state, &self.shared, self.kept, ffi::LUA_MINSTACK as usize, false)
        };
        work(&mut stack)
    }

    pub(crate) fn used_bytes(&self) -> usize {
        self.shared.heap.used_bytes()
    }

    pub(crate) fn collect_garbage(&mut self) {
        // SAFETY: as in `with`. A collection runs no finalizer, and its allocations succeed.
        unsafe {
            ffi::lua_settop(self.state, self.kept as _);
            ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0);
        }
    }
}

impl Drop for Lua {
    fn drop(&mut self) {
        // SAFETY: every `Stack` borrows `self`, so none is left.
        unsafe { ffi::lua_close(self.state) }
    }
}

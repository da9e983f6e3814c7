//! Crossing from Lua to Rust and back: natives, the hook, calls and compiling.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;

use mlua::ffi::{self, lua_State};

use super::error::Form;
use super::{Error, Result, Shared, Slot, Stack, Value};

/// A function that Lua can call. Its results are whatever it leaves above its arguments.
pub(crate) type Native = fn(&mut Stack) -> Result<()>;

/// One instruction can work through the whole heap, so a large heap has its checkpoints closer together.
const HEAP_BYTES_PER_CHECKPOINT: usize = 4 << 30;
const INSTRUCTIONS_PER_CHECKPOINT: std::ops::RangeInclusive<usize> = 16..=1_000;

enum Exit {
    Return(c_int),
    /// The value is on top of the stack.
    Raise,
    Decline,
}

/// # Safety
///
/// `state` is a coroutine of a live [`super::Lua`].
#[inline]
unsafe fn shared_of<'a>(state: *mut lua_State) -> &'a Shared {
    let mut shared = null_mut();
    // SAFETY: the allocator's data is the `Shared`, which outlives the state.
    unsafe {
        ffi::lua_getallocf(state, &mut shared);
        &*shared.cast()
    }
}

/// # Safety
///
/// Lua has just called a closure of [`Stack::push_closure`] or, without `is_closure`, the hook.
#[inline]
unsafe fn run(state: *mut lua_State, native: Native, is_closure: bool) -> Exit {
    // SAFETY: Lua gives a function or a hook twenty free slots.
    let mut stack = unsafe {
        let top = ffi::lua_gettop(state) as usize;
        Stack::new(state, shared_of(state), top, top + ffi::LUA_MINSTACK as usize, is_closure)
    };
    stack.shared.heap.allow_refusals(false);
    let outcome = catch_unwind(AssertUnwindSafe(|| native(&mut stack))).unwrap_or_else(|panic| {
        stack.shared.panic.set(Some(panic));
        Err(Error::plain("internal error"))
    });
    let exit = match outcome {
        Ok(()) => Exit::Return((stack.top() - stack.arguments()) as c_int),
        Err(Error::Thrown) if stack.top() > stack.arguments() => Exit::Raise,
        Err(Error::Declined) => {
            stack.pop_to(stack.arguments());
            Exit::Decline
        }
        Err(error) => {
            stack.pop_to(stack.arguments());
            // SAFETY: the twenty slots are free again.
            unsafe { push_message(state, error) };
            Exit::Raise
        }
    };
    stack.shared.heap.allow_refusals(true);
    exit
}

/// It may pass the memory limit, which the error may be about.
///
/// # Safety
///
/// The allocator refuses nothing, and two slots are free.
#[cold]
unsafe fn push_message(state: *mut lua_State, error: Error) {
    let form = if let Error::Message(message) = &error { message.form } else { Form::Plain };
    // SAFETY: the table is new and both operands are strings, so no metamethod runs.
    unsafe {
        let push_text = || ffi::lua_pushlstring_(state, error.text().as_ptr().cast(), error.text().len());
        match form {
            Form::Plain => push_text(),
            Form::Located => {
                ffi::luaL_where(state, 1);
                push_text();
                ffi::lua_concat(state, 2);
            }
            Form::Table => {
                ffi::lua_createtable(state, 0, 1);
                push_text();
                ffi::lua_setfield(state, -2, c"err".as_ptr());
            }
        }
    }
}

unsafe extern "C-unwind" fn enter<const IS_REFINEMENT: bool>(state: *mut lua_State) -> c_int {
    // SAFETY: `push_closure` put the native in the first upvalue, and `push_refinement` a C function that has
    // none of its own in the second. Nothing in this frame needs dropping, so an error may leave it.
    unsafe {
        let native = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1));
        match run(state, std::mem::transmute::<*mut c_void, Native>(native), true) {
            Exit::Return(results) => results,
            Exit::Decline if IS_REFINEMENT => {
                ffi::lua_tocfunction(state, ffi::lua_upvalueindex(2)).unwrap_unchecked()(state)
            }
            Exit::Decline => 0,
            Exit::Raise => ffi::lua_error(state),
        }
    }
}

unsafe extern "C-unwind" fn hook(state: *mut lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: Lua restores the stack after a hook. Nothing in this frame needs dropping.
    unsafe {
        let shared = shared_of(state);
        let (least, most) = INSTRUCTIONS_PER_CHECKPOINT.into_inner();
        set_hook(state, (HEAP_BYTES_PER_CHECKPOINT / shared.heap.used_bytes().max(1)).clamp(least, most));
        if let Exit::Raise = run(state, shared.checkpoint, false) {
            ffi::lua_error(state);
        }
    }
}

/// # Safety
///
/// As for [`shared_of`].
pub(super) unsafe fn set_hook(state: *mut lua_State, instructions: usize) {
    // SAFETY: it only writes fields of the state.
    unsafe { ffi::lua_sethook(state, Some(hook), ffi::LUA_MASKCOUNT, instructions as c_int) };
}

/// A function that is running.
pub(crate) struct Activation {
    /// The name of its chunk.
    pub(crate) source: Vec<u8>,
    /// `None` unless it is written in Lua.
    pub(crate) line: Option<usize>,
    pub(crate) name: Option<String>,
    pub(crate) is_method: bool,
}

impl Stack<'_> {
    /// Pops `upvalues` values, which the native finds with [`Stack::upvalue`].
    pub(crate) fn push_native(&mut self, native: Native, upvalues: usize) -> Result<()> {
        self.push_closure(enter::<false>, native, upvalues)
    }

    /// Replaces the library function on top with `native`, which may leave any call to it by
    /// [`Error::Declined`].
    pub(crate) fn push_refinement(&mut self, native: Native) -> Result<()> {
        let original = self.index(self.top());
        self.make_room()?;
        // SAFETY: the index is valid and there is room for an upvalue.
        let is_plain = unsafe {
            let is_plain = ffi::lua_tocfunction(self.state, original).is_some()
                && ffi::lua_getupvalue(self.state, original, 1).is_null();
            ffi::lua_settop(self.state, original);
            is_plain
        };
        assert!(is_plain, "only a C function without upvalues can run in another's frame");
        self.push_closure(enter::<true>, native, 1)
    }

    fn push_closure(&mut self, entry: ffi::lua_CFunction, native: Native, upvalues: usize) -> Result<()> {
        assert!(upvalues < usize::from(u8::MAX));
        let first = self.first_of_top(upvalues);
        self.reserve(0)?;
        self.make_room()?;
        // SAFETY: the upvalues are on the stack, with room for one more.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, native as *mut c_void);
            ffi::lua_insert(self.state, first as c_int);
            ffi::lua_pushcclosure(self.state, entry, upvalues as c_int + 1);
        }
        self.top.set(first);
        Ok(())
    }

    /// Pushes `function(table, key) return table[key] end`.
    pub(crate) fn push_indexer(&mut self) -> Result<()> {
        unsafe extern "C-unwind" fn index(state: *mut lua_State) -> c_int {
            // SAFETY: both operands are there, and nothing in this frame needs dropping.
            unsafe {
                ffi::lua_settop(state, 2);
                ffi::lua_gettable_(state, 1);
            }
            1
        }
        // SAFETY: `push_with` has made room.
        self.push_with(|state| unsafe { ffi::lua_pushcfunction(state, index) })
    }

    /// Replaces a function and the `arguments` above it with its first result. A `handler` is called with an
    /// error before the stack unwinds, unless it is a lack of memory.
    #[inline]
    pub(crate) fn call(&mut self, arguments: usize, handler: Option<Slot>) -> Result<()> {
        let function = self.first_of_top(arguments + 1);
        assert!(handler.is_none_or(|handler| handler < function));
        let handler = handler.map_or(0, |handler| self.index(handler));
        // SAFETY: the call is protected, and leaves one value where the function was.
        let status = self.in_lua(|| unsafe { ffi::lua_pcall(self.state, arguments as c_int, 1, handler) });
        self.top.set(function);
        if let Some(panic) = self.shared.panic.take() {
            resume_unwind(panic);
        }
        if status == ffi::LUA_OK { Ok(()) } else { Err(Error::Thrown) }
    }

    /// Pushes the function for a source text, with the table in `globals` as its environment.
    pub(crate) fn compile(&mut self, source: &[u8], name: &[u8], globals: Slot) -> Result<()> {
        if source.first() == ffi::LUA_SIGNATURE.first() {
            return Err(Error::plain("attempt to load a binary chunk"));
        }
        let name = CString::new(name.split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default();
        let globals = self.table_index(globals);
        self.make_room()?;
        // SAFETY: loading is protected, and pushes the function or a message.
        let status = self.in_lua(|| unsafe {
            ffi::luaL_loadbuffer(self.state, source.as_ptr().cast(), source.len(), name.as_ptr())
        });
        self.top.set(self.top() + 1);
        if status != ffi::LUA_OK {
            return Err(Error::plain(self.read(self.top(), |message| match message {
                Value::String(text) => text.to_vec(),
                _ => Vec::new(),
            })));
        }
        // SAFETY: `make_room` leaves two slots, and `globals` is a table.
        unsafe {
            ffi::lua_pushvalue(self.state, globals);
            ffi::lua_setfenv(self.state, -2);
        }
        Ok(())
    }

    #[inline]
    fn in_lua(&self, protected: impl FnOnce() -> c_int) -> c_int {
        self.shared.heap.allow_refusals(true);
        let status = protected();
        self.shared.heap.allow_refusals(false);
        status
    }

    /// Level 0 is the native itself, 1 its caller, and so on.
    pub(crate) fn activation(&self, level: usize) -> Option<Activation> {
        // SAFETY: the record is plain data, which Lua fills with null or with strings of running functions.
        unsafe {
            let mut record: ffi::lua_Debug = std::mem::zeroed();
            if ffi::lua_getstack(self.state, level.try_into().ok()?, &mut record) == 0 {
                return None;
            }
            ffi::lua_getinfo(self.state, c"nSl".as_ptr(), &mut record);
            let text = |text: *const c_char| (!text.is_null()).then(|| CStr::from_ptr(text));
            Some(Activation {
                source: text(record.source)?.to_bytes().to_vec(),
                line: record.currentline.try_into().ok(),
                name: text(record.name).map(|name| name.to_string_lossy().into_owned()),
                is_method: text(record.namewhat) == Some(c"method"),
            })
        }
    }
}

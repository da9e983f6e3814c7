//! One frame of Lua's stack, and the ways to change it.
//!
//! A frame's arguments are never popped, so their strings can be borrowed for as long as it lasts. Anything
//! else is popped only through `&mut self`, or by the reader that pushed it. A slot that does not exist, or
//! is not the table that it is said to be, is a panic.

use std::cell::Cell;
use std::ffi::c_int;
use std::ptr::null_mut;

use mlua::ffi::{self, lua_State};

use super::{Error, Result, Shared, Value};

/// A position in a frame, from 1.
pub(crate) type Slot = usize;

/// What one element of a table takes.
pub(crate) const ELEMENT_BYTES: usize = 16;
/// The most that any method pushes after one [`Stack::make_room`].
const SPARE_SLOTS: usize = 2;

pub(crate) struct Stack<'f> {
    pub(super) state: *mut lua_State,
    pub(super) shared: &'f Shared,
    arguments: usize,
    /// Always equal to Lua's own.
    pub(super) top: Cell<Slot>,
    /// Lua has allocated at least this far.
    last_slot: Cell<Slot>,
    pub(super) is_closure: bool,
}

impl<'f> Stack<'f> {
    /// # Safety
    ///
    /// The present frame of `state` has exactly `arguments` values and room up to `last_slot`, and is used
    /// through nothing else for `'f`. The allocator refuses nothing while a method runs.
    #[inline]
    pub(super) unsafe fn new(
        state: *mut lua_State,
        shared: &'f Shared,
        arguments: usize,
        last_slot: Slot,
        is_closure: bool,
    ) -> Self {
        Stack { state, shared, arguments, top: arguments.into(), last_slot: last_slot.into(), is_closure }
    }

    /// How many there are.
    #[inline]
    pub(crate) fn arguments(&self) -> usize {
        self.arguments
    }

    #[inline]
    pub(crate) fn top(&self) -> Slot {
        self.top.get()
    }

    pub(crate) fn used_bytes(&self) -> usize {
        self.shared.heap.used_bytes()
    }

    /// Fails unless the heap has room for this much more.
    #[inline]
    pub(crate) fn reserve(&self, bytes: usize) -> Result<()> {
        self.shared.heap.reserve(bytes)
    }

    /// Fails if a buffer outside Lua has outgrown the limit on Lua's memory. Tables can share their parts, so
    /// a small value can have an enormous encoding.
    #[inline]
    pub(crate) fn check_buffer(&self, len: usize) -> Result<()> {
        if len > self.shared.heap.limit_bytes() { Err(Error::out_of_memory()) } else { Ok(()) }
    }

    #[inline]
    pub(super) fn index(&self, slot: Slot) -> c_int {
        assert!((1..=self.top()).contains(&slot));
        slot as c_int
    }

    #[inline]
    pub(super) fn table_index(&self, slot: Slot) -> c_int {
        let index = self.index(slot);
        // SAFETY: the index is valid.
        assert!(unsafe { ffi::lua_type(self.state, index) } == ffi::LUA_TTABLE);
        index
    }

    /// The lowest of the top `count` slots, which are about to be popped.
    #[inline]
    pub(super) fn first_of_top(&self, count: usize) -> Slot {
        assert!(count <= self.top() - self.arguments);
        self.top() + 1 - count
    }

    #[inline]
    pub(super) fn make_room(&self) -> Result<()> {
        if self.top() + SPARE_SLOTS <= self.last_slot.get() { Ok(()) } else { self.grow() }
    }

    #[cold]
    fn grow(&self) -> Result<()> {
        const STEP: usize = 16;
        // SAFETY: it fails by its result. Moving the stack moves no string.
        if unsafe { ffi::lua_checkstack(self.state, STEP as c_int) } == 0 {
            return Err(Error::located("stack overflow"));
        }
        self.last_slot.set(self.top() + STEP);
        Ok(())
    }

    /// `push` adds exactly one value.
    #[inline]
    pub(super) fn push_with(&self, push: impl FnOnce(*mut lua_State)) -> Result<()> {
        self.make_room()?;
        push(self.state);
        self.top.set(self.top() + 1);
        Ok(())
    }

    /// Lowers the top, to a slot above which nothing is borrowed.
    #[inline]
    pub(super) fn lower(&self, top: Slot) {
        assert!((self.arguments..=self.top()).contains(&top));
        // SAFETY: the slot exists.
        unsafe { ffi::lua_settop(self.state, top as c_int) };
        self.top.set(top);
    }

    /// Leaves `top` as the highest slot.
    #[inline]
    pub(crate) fn pop_to(&mut self, top: Slot) {
        self.lower(top);
    }

    #[inline]
    pub(crate) fn push<'v>(&mut self, value: impl Into<Value<'v>>) -> Result<()> {
        self.push_value(value.into())
    }

    #[inline(always)]
    pub(super) fn push_value(&self, value: Value) -> Result<()> {
        if let Value::String(bytes) = value {
            self.reserve(bytes.len())?;
        }
        // SAFETY: `push_with` has made room, and `index` checks a slot.
        self.push_with(|state| unsafe {
            match value {
                Value::Nil => ffi::lua_pushnil(state),
                Value::Null => ffi::lua_pushlightuserdata(state, null_mut()),
                Value::Boolean(truth) => ffi::lua_pushboolean(state, truth.into()),
                Value::Number(number) => ffi::lua_pushnumber(state, number),
                Value::String(bytes) => ffi::lua_pushlstring_(state, bytes.as_ptr().cast(), bytes.len()),
                Value::Table(slot) | Value::Function(slot) | Value::Thread(slot) => {
                    ffi::lua_pushvalue(state, self.index(slot))
                }
            }
        })
    }

    #[inline]
    pub(crate) fn push_copy(&mut self, slot: Slot) -> Result<()> {
        let index = self.index(slot);
        // SAFETY: `push_with` has made room.
        self.push_with(|state| unsafe { ffi::lua_pushvalue(state, index) })
    }

    /// Pushes the table that holds Lua's own libraries.
    pub(crate) fn push_globals(&mut self) -> Result<Slot> {
        // SAFETY: `push_with` has made room.
        self.push_with(|state| unsafe { ffi::lua_pushvalue(state, ffi::LUA_GLOBALSINDEX) })?;
        Ok(self.top())
    }

    #[inline]
    pub(crate) fn push_table(&mut self, elements: usize, fields: usize) -> Result<Slot> {
        /// More than this are not allocated ahead, which keeps both sizes well below Lua's limit.
        const MOST: usize = 1 << 24;
        self.reserve(elements.saturating_add(fields).saturating_mul(ELEMENT_BYTES))?;
        let (elements, fields) = (elements.min(MOST) as c_int, fields.min(MOST) as c_int);
        // SAFETY: `push_with` has made room.
        self.push_with(|state| unsafe { ffi::lua_createtable(state, elements, fields) })?;
        Ok(self.top())
    }

    /// Pushes `table[position]`.
    #[inline]
    pub(crate) fn push_element(&mut self, table: Slot, position: usize) -> Result<()> {
        self.fetch_element(table, position)
    }

    #[inline]
    pub(super) fn fetch_element(&self, table: Slot, position: usize) -> Result<()> {
        let (table, position) = (self.table_index(table), element_index(position)?);
        // SAFETY: `push_with` has made room, and it is a table.
        self.push_with(|state| unsafe { ffi::lua_rawgeti_(state, table, position) })
    }

    /// Pushes `table[name]`.
    pub(crate) fn push_field(&mut self, table: Slot, name: &str) -> Result<Slot> {
        let table = self.table_index(table);
        self.push(name)?;
        // SAFETY: it is a table, and the key on top is replaced.
        unsafe { ffi::lua_rawget_(self.state, table) };
        Ok(self.top())
    }

    /// Pops a value into `table[position]`.
    #[inline]
    pub(crate) fn set_element(&mut self, table: Slot, position: usize) -> Result<()> {
        let (table, position, value) =
            (self.table_index(table), element_index(position)?, self.first_of_top(1));
        self.reserve(0)?;
        // SAFETY: it is a table, which cannot overflow within the limit.
        unsafe { ffi::lua_rawseti_(self.state, table, position) };
        self.top.set(value - 1);
        Ok(())
    }

    /// Pops a value and the key below it into a table.
    #[inline]
    pub(crate) fn set_field(&mut self, table: Slot) -> Result<()> {
        let (table, key) = (self.table_index(table), self.first_of_top(2));
        self.reserve(0)?;
        // SAFETY: it is a table, which cannot overflow within the limit, and the key is one that it takes.
        unsafe {
            match ffi::lua_type(self.state, key as c_int) {
                ffi::LUA_TNIL => return Err(Error::plain("table index is nil")),
                ffi::LUA_TNUMBER if ffi::lua_tonumber(self.state, key as c_int).is_nan() => {
                    return Err(Error::plain("table index is NaN"));
                }
                _ => ffi::lua_rawset(self.state, table),
            }
        }
        self.top.set(key - 1);
        Ok(())
    }

    /// Sets the field whose key is the value in another slot to false, unless it is nil. This needs no
    /// memory.
    pub(crate) fn clear_field(&mut self, table: Slot, key: Slot) -> Result<()> {
        if self.field(table, key, |value| Ok(value != Value::Nil))? {
            // SAFETY: `field` has checked both slots and made room, and the key is in the table already.
            unsafe {
                ffi::lua_pushvalue(self.state, key as c_int);
                ffi::lua_pushboolean(self.state, 0);
                ffi::lua_rawset(self.state, table as c_int);
            }
        }
        Ok(())
    }

    /// Sets `table[key]`.
    #[inline]
    pub(crate) fn set<'v>(&mut self, table: Slot, key: &str, value: impl Into<Value<'v>>) -> Result<()> {
        self.push(key)?;
        self.push(value)?;
        self.set_field(table)
    }

    /// Pops a value into a slot above the arguments.
    pub(crate) fn replace(&mut self, slot: Slot) {
        let value = self.first_of_top(1);
        assert!(self.arguments < slot && slot < value);
        // SAFETY: both slots exist, and nothing above the arguments is borrowed.
        unsafe { ffi::lua_replace(self.state, slot as c_int) };
        self.top.set(value - 1);
    }
}

#[inline]
fn element_index(position: usize) -> Result<c_int> {
    position.try_into().map_err(|_| Error::plain("table overflow"))
}

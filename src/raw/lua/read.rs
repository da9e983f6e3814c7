//! Reading a frame. Whatever a reader pushes lasts only as long as the closure that is given it, and no table
//! can change meanwhile, since that takes `&mut self`.

use std::ffi::{CStr, c_int};
use std::ops::ControlFlow;

use mlua::ffi;

use super::{Result, Slot, Stack};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Value<'v> {
    Nil,
    /// The null pointer, which is the only userdata that Lua code can meet.
    Null,
    Boolean(bool),
    Number(f64),
    String(&'v [u8]),
    Table(Slot),
    Function(Slot),
    Thread(Slot),
}

impl Value<'_> {
    /// The name that Lua's `type` gives.
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Value::Nil => "nil",
            Value::Null => "userdata",
            Value::Boolean(_) => "boolean",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Table(_) => "table",
            Value::Function(_) => "function",
            Value::Thread(_) => "thread",
        }
    }

    pub(crate) fn is_true(self) -> bool {
        !matches!(self, Value::Nil | Value::Boolean(false))
    }
}

macro_rules! value_from {
    ($($type:ty => $make:expr),*) => {$(
        impl<'v> From<$type> for Value<'v> {
            #[inline]
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )*};
}

value_from! {
    bool => Value::Boolean,
    f64 => Value::Number,
    i32 => |integer| Value::Number(f64::from(integer)),
    usize => |count| Value::Number(count as f64),
    &'v [u8] => Value::String,
    &'v str => |text| Value::String(str::as_bytes(text))
}

impl<'f> Stack<'f> {
    /// # Safety
    ///
    /// Lua accepts the index, and a string there stays there for `'v`.
    #[inline(always)]
    unsafe fn value_at<'v>(&self, index: c_int) -> Value<'v> {
        // SAFETY: the caller's promises. Each type is read as itself, so nothing is converted.
        unsafe {
            match ffi::lua_type(self.state, index) {
                ffi::LUA_TSTRING => {
                    let mut len = 0;
                    let start = ffi::lua_tolstring(self.state, index, &mut len);
                    Value::String(std::slice::from_raw_parts(start.cast(), len))
                }
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, index)),
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, index) != 0),
                ffi::LUA_TTABLE => Value::Table(index as Slot),
                ffi::LUA_TFUNCTION => Value::Function(index as Slot),
                ffi::LUA_TTHREAD => Value::Thread(index as Slot),
                ffi::LUA_TLIGHTUSERDATA | ffi::LUA_TUSERDATA => Value::Null,
                _ => Value::Nil,
            }
        }
    }

    /// Nil if it was not given.
    #[inline]
    pub(crate) fn argument(&self, position: Slot) -> Value<'f> {
        if position > self.arguments() {
            return Value::Nil;
        }
        // SAFETY: an argument is never popped or replaced.
        unsafe { self.value_at(self.index(position)) }
    }

    /// A string or a number that the running native was made with, from 1.
    #[inline]
    pub(crate) fn upvalue(&self, position: u8) -> Value<'f> {
        assert!(self.is_closure && position > 0);
        // SAFETY: a closure may ask for any upvalue. It is running, and only numbers in it are replaced.
        unsafe { self.value_at(upvalue_index(position)) }
    }

    /// Replaces an upvalue that is a number.
    #[inline]
    pub(crate) fn set_upvalue(&mut self, position: u8, number: f64) -> Result<()> {
        assert!(matches!(self.upvalue(position), Value::Number(_)));
        self.make_room()?;
        // SAFETY: there is room, and the upvalue exists.
        unsafe {
            ffi::lua_pushnumber(self.state, number);
            ffi::lua_replace(self.state, upvalue_index(position));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn read<R>(&self, slot: Slot, read: impl FnOnce(Value) -> R) -> R {
        // SAFETY: the slot lasts as long as the call.
        read(unsafe { self.value_at(self.index(slot)) })
    }

    #[inline]
    fn read_and_pop<R>(&self, read: impl FnOnce(Value) -> Result<R>) -> Result<R> {
        let slot = self.top();
        let result = self.read(slot, read);
        self.lower(slot - 1);
        result
    }

    /// Reads `table[position]`.
    #[inline]
    pub(crate) fn element<R>(
        &self,
        table: Slot,
        position: usize,
        read: impl FnOnce(Value) -> Result<R>,
    ) -> Result<R> {
        self.fetch_element(table, position)?;
        self.read_and_pop(read)
    }

    /// Reads the field of a table whose key is the value in another slot.
    #[inline]
    pub(crate) fn field<R>(
        &self,
        table: Slot,
        key: Slot,
        read: impl FnOnce(Value) -> Result<R>,
    ) -> Result<R> {
        let (table, key) = (self.table_index(table), self.index(key));
        // SAFETY: `push_with` has made room, and it is a table.
        self.push_with(|state| unsafe {
            ffi::lua_pushvalue(state, key);
            ffi::lua_rawget_(state, table);
        })?;
        self.read_and_pop(read)
    }

    /// Visits each key and value, in the order of `next`.
    #[inline]
    pub(crate) fn for_each(
        &self,
        table: Slot,
        mut visit: impl FnMut(Value, Value) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (table, below) = (self.table_index(table), self.top());
        let (key, value) = (below + 1, below + 2);
        self.push_value(Value::Nil)?;
        // SAFETY: `make_room` leaves two slots. The key on top is nil or came from this table, which has not
        // changed since. Lua replaces it with the next key and its value, or else pops it.
        while unsafe { ffi::lua_next(self.state, table) } != 0 {
            self.top.set(value);
            let flow = self.read(key, |key| self.read(value, |value| visit(key, value)));
            if !matches!(flow, Ok(ControlFlow::Continue(()))) {
                self.lower(below);
                return flow.map(drop);
            }
            self.lower(key);
        }
        self.top.set(below);
        Ok(())
    }

    /// `#table`.
    #[inline]
    pub(crate) fn length(&self, table: Slot) -> usize {
        // SAFETY: it is a table.
        unsafe { ffi::lua_objlen(self.state, self.table_index(table)) }
    }

    /// The value as Lua's arithmetic reads it: a number, or a string that spells one.
    pub(crate) fn as_number(&self, slot: Slot) -> Option<f64> {
        let index = self.index(slot);
        // SAFETY: the index is valid, and the value is not changed.
        unsafe { (ffi::lua_isnumber(self.state, index) != 0).then(|| ffi::lua_tonumber(self.state, index)) }
    }

    /// An argument that is a string, or a number, which is turned into one.
    #[inline]
    pub(crate) fn as_string(&self, position: Slot) -> Option<&'f [u8]> {
        if position > self.arguments() {
            return None;
        }
        let mut len = 0;
        // SAFETY: only a number is replaced, which nothing borrows. The string then stays.
        unsafe {
            let start = ffi::lua_tolstring(self.state, self.index(position), &mut len);
            (!start.is_null()).then(|| std::slice::from_raw_parts(start.cast(), len))
        }
    }

    #[inline]
    pub(crate) fn has_metafield(&self, slot: Slot, name: &CStr) -> Result<bool> {
        let index = self.index(slot);
        self.make_room()?;
        // SAFETY: it needs two slots, reads without metamethods, and leaves the field if there is one.
        unsafe {
            let has_field = ffi::luaL_getmetafield_(self.state, index, name.as_ptr()) != 0;
            if has_field {
                ffi::lua_pop(self.state, 1);
            }
            Ok(has_field)
        }
    }

    /// Whether it is a function that is not written in Lua, and so runs without checkpoints.
    pub(crate) fn is_compiled(&self, slot: Slot) -> bool {
        // SAFETY: the index is valid.
        unsafe { ffi::lua_iscfunction(self.state, self.index(slot)) != 0 }
    }
}

/// The first holds the native itself.
fn upvalue_index(position: u8) -> c_int {
    ffi::lua_upvalueindex(c_int::from(position) + 1)
}

//! The arguments of a library function, numbered from one and checked as Lua's own functions check theirs.

use std::fmt::Display;

use crate::raw::lua::{Error, Result, Stack, Value};

pub(in crate::server::script) trait Arguments<'f> {
    fn number(&self, position: usize) -> Result<f64>;
    fn bytes(&self, position: usize) -> Result<&'f [u8]>;
    fn integer_or(&self, position: usize, default: i64) -> Result<i64>;
    fn bad(&self, position: usize, reason: impl Display) -> Error;

    #[inline]
    fn integer(&self, position: usize) -> Result<i64> {
        self.number(position).map(|number| number as i64)
    }
}

impl<'f> Arguments<'f> for Stack<'f> {
    #[inline]
    fn number(&self, position: usize) -> Result<f64> {
        let number = match self.argument(position) {
            Value::Number(number) => Some(number),
            Value::String(_) => self.as_number(position),
            _ => None,
        };
        number.ok_or_else(|| mistyped(self, position, "number"))
    }

    #[inline]
    fn bytes(&self, position: usize) -> Result<&'f [u8]> {
        self.as_string(position).ok_or_else(|| mistyped(self, position, "string"))
    }

    #[inline]
    fn integer_or(&self, position: usize, default: i64) -> Result<i64> {
        if self.argument(position) == Value::Nil { Ok(default) } else { self.integer(position) }
    }

    #[cold]
    fn bad(&self, position: usize, reason: impl Display) -> Error {
        let (name, is_method) = self.activation(0).map(|own| (own.name, own.is_method)).unwrap_or_default();
        let (name, position) = (name.as_deref().unwrap_or("?"), position.saturating_sub(is_method.into()));
        Error::located(format_args!("bad argument #{position} to '{name}' ({reason})"))
    }
}

#[cold]
fn mistyped(stack: &Stack, position: usize, expected: &str) -> Error {
    let found = if position > stack.arguments() { "no value" } else { stack.argument(position).type_name() };
    stack.bad(position, format_args!("{expected} expected, got {found}"))
}

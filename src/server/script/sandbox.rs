//! A Lua state that scripts can neither leave nor change. `sandbox.lua` holds the half that is written in
//! Lua.

use super::library::{self, Arguments, Library, PROXY_MARK, READ_ONLY};
use super::run::checkpoint;
use super::{error, to_resp};
use crate::raw::lua::{Lua, Result, Slot, Stack, Value};

// What stays at the bottom of the stack.
/// The read-only view that scripts have of [`GLOBALS`].
pub(super) const ENVIRONMENT: Slot = 1;
pub(super) const GLOBALS: Slot = 2;
/// An array of the compiled scripts.
pub(super) const FUNCTIONS: Slot = 3;
/// For the error that ends a script.
pub(super) const HANDLER: Slot = 4;
pub(super) const KEYS_NAME: Slot = 5;
pub(super) const ARGV_NAME: Slot = 6;
/// The first of [`to_resp::form_names`].
pub(super) const FORM_NAMES: Slot = 7;

pub(super) fn new() -> Result<Lua> {
    Lua::new(
        |_| checkpoint(),
        |stack| {
            library::install(stack)?;
            for slot in [ENVIRONMENT, GLOBALS, FUNCTIONS] {
                assert_eq!(stack.push_table(0, 0)?, slot);
            }
            close_off(stack)?;
            stack.push_native(error::record_failure, 0)?;
            ["KEYS", "ARGV"].into_iter().chain(to_resp::form_names()).try_for_each(|name| stack.push(name))
        },
    )
}

fn close_off(stack: &mut Stack) -> Result<()> {
    let everything = stack.push_globals()?;
    stack.compile(include_bytes!("sandbox.lua"), b"=sandbox", everything)?;
    stack.push_copy(ENVIRONMENT)?;
    stack.push_copy(GLOBALS)?;
    let mut helpers = Library::new(stack)?;
    helpers.set("READ_ONLY", READ_ONLY)?;
    helpers.set("PROXY_MARK", PROXY_MARK.to_bytes())?;
    helpers.define("caught", error::caught)?;
    helpers.define("checkpoint", |_| checkpoint())?;
    helpers.define("compile", compile)?;
    helpers.define("is_compiled", |stack| stack.push(stack.is_compiled(1)))?;
    helpers.define("sort_plain", library::sort_plain)?;
    stack.call(3, None)?;
    stack.pop_to(everything - 1);
    Ok(())
}

/// Takes a source, its name and its environment. Gives the function, or nil and a message.
fn compile(stack: &mut Stack) -> Result<()> {
    checkpoint()?;
    if let Err(failure) = stack.compile(stack.bytes(1)?, stack.bytes(2)?, 3) {
        stack.pop_to(stack.arguments());
        stack.push(Value::Nil)?;
        stack.push(failure.text())?;
    }
    Ok(())
}

//! CI also runs these under Valgrind, which sees a skipped destructor as a leak.

use std::ops::ControlFlow::Continue;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Error, Lua, Native, Result, Stack, Value};

const LIMIT_BYTES: usize = 1 << 20;

/// Runs `source` with `native` as the global `f`, and gives its result or its error as text.
fn run_with(checkpoint: Native, native: Native, source: &str) -> String {
    let mut lua = Lua::new(checkpoint, |stack| {
        let globals = stack.push_globals()?;
        stack.push("f")?;
        stack.push_native(native, 0)?;
        stack.set_field(globals)
    })
    .unwrap();
    lua.with(LIMIT_BYTES, |stack| {
        stack.compile(source.as_bytes(), b"=test", 1).unwrap();
        _ = stack.call(0, None);
        stack.read(stack.top(), |value| match value {
            Value::String(text) => text.escape_ascii().to_string(),
            other => format!("{other:?}"),
        })
    })
}

fn run(native: Native, source: &str) -> String {
    run_with(|_| Ok(()), native, source)
}

#[test]
fn every_form_of_error_reaches_lua_after_rust_has_cleaned_up() {
    let fail: Native = |stack| {
        let owned = stack.as_string(1).unwrap().to_vec();
        Err(match &owned[..] {
            b"plain" => Error::plain(owned.clone()),
            b"located" => Error::located("here"),
            _ => Error::table(owned.clone()),
        })
    };
    assert_eq!(run(fail, "f('plain')"), "plain");
    assert_eq!(run(fail, "\nf('located')"), "test:2: here");
    assert_eq!(run(fail, "return coroutine.wrap(function() return select(2, pcall(f, 7)).err end)()"), "7");
}

#[test]
fn an_error_in_a_callback_passes_through_the_native() {
    let call_back: Native = |stack| {
        let _owned = Box::new(0);
        stack.push_copy(1)?;
        stack.call(0, None)
    };
    assert_eq!(run(call_back, "return f(function() return f(function() error('deep', 0) end) end)"), "deep");
    assert!(run(call_back, "local function g() return f(g) end return g()").contains("stack overflow"));
    assert!(
        run(
            call_back,
            "return select(2, coroutine.resume(coroutine.create(function() f(coroutine.yield) end)))"
        )
        .contains("yield")
    );
}

#[test]
fn the_limit_holds_for_lua_and_for_natives() {
    let hoard: Native = |stack| {
        let (_owned, table) = (Box::new(0), stack.push_table(0, 0)?);
        (1..).try_for_each(|position: usize| {
            stack.push(&*format!("{position:>999}"))?;
            stack.set_element(table, position)
        })
    };
    assert_eq!(run(hoard, "f()"), "not enough memory");
    assert_eq!(run(hoard, "local s = 'x' while true do s = s .. s end"), "not enough memory");
}

#[test]
fn what_lua_reports_without_protection_needs_no_memory() {
    // Refuses everything from here on.
    let exhaust: Native = |stack| {
        stack.shared.heap.set_limit(0);
        Ok(())
    };
    for depth in 195..=200 {
        let source = format!(
            "local threads = {{}}
             local function nest(n)
               if n == {depth} then f() end
               return coroutine.resume(threads[n + 1], n + 1)
             end
             for n = 1, 210 do threads[n] = coroutine.create(nest) end
             return (nest(0))"
        );
        assert_eq!(run(exhaust, &source), "Boolean(true)");
    }
}

#[test]
fn what_lua_would_raise_is_returned() {
    let set: Native = |stack| {
        let table = stack.push_table(0, 0)?;
        stack.push_copy(1)?;
        stack.push(true)?;
        stack.set_field(table)
    };
    assert_eq!(run(set, "f(nil)"), "table index is nil");
    assert_eq!(run(set, "f(0/0)"), "table index is NaN");
    assert_eq!(run(|stack| (0..).try_for_each(|n: i32| stack.push(n)), "f()"), "test:1: stack overflow");
}

#[test]
fn borrowed_strings_survive_collections_and_a_growing_stack() {
    fn total(stack: &Stack, value: Value) -> Result<usize> {
        let mut sum = 0;
        match value {
            Value::String(text) => sum = text.iter().filter(|&&byte| byte == b'x').count(),
            Value::Table(table) => stack.for_each(table, |key, value| {
                sum += total(stack, value)? + total(stack, key)?;
                Ok(Continue(()))
            })?,
            _ => {}
        }
        Ok(sum)
    }
    let count: Native = |stack| {
        let text = stack.argument(1);
        stack.push_copy(2)?;
        stack.call(0, None)?;
        let sum = stack.read(stack.top(), |tree| total(stack, tree))? + total(stack, text)?;
        stack.pop_to(2);
        stack.push(sum)
    };
    let source = "return f(('x'):rep(50), function()
                    local t = {} for i = 1, 300 do t = {['x' .. i] = t} end collectgarbage() return t end)";
    assert_eq!(run(count, source), "Number(350.0)");
}

#[test]
fn a_checkpoint_ends_a_loop_in_any_coroutine() {
    let checkpoint: Native = |stack| {
        if stack.used_bytes() > 200_000 { Err(Error::plain("ended")) } else { Ok(()) }
    };
    let spin = "local s = ('x'):rep(2e5) while true do end";
    assert_eq!(run_with(checkpoint, checkpoint, spin), "ended");
    assert!(
        run_with(checkpoint, checkpoint, &format!("coroutine.wrap(function() {spin} end)()"))
            .ends_with("ended")
    );
}

#[test]
fn a_panic_comes_out_where_lua_was_called() {
    let outcome = catch_unwind(AssertUnwindSafe(|| run(|_| panic!("a bug"), "pcall(f) return 1")));
    assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&"a bug"));
}

#[test]
fn bytecode_and_finalizers_are_out_of_reach() {
    let load: Native = |stack| {
        let globals = stack.push_globals()?;
        stack.compile(stack.as_string(1).unwrap(), b"", globals)
    };
    assert_eq!(run(load, "f(string.dump(function() end))"), "attempt to load a binary chunk");
    assert_eq!(run(load, "return newproxy or load or loadstring or loadfile or dofile"), "Nil");
}

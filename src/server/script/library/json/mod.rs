//! `cjson`. It is not built on a JSON crate because its strings are bytes, which need not be UTF-8.
//!
//! The global instance's settings last for one run. An instance from `cjson.new()` has its own.

mod decode;
mod encode;

use std::ops::RangeInclusive;

use super::{Arguments, Library};
use crate::raw::lua::{Native, Result, Stack, Value};
use crate::server::script::MAX_NESTING;
use crate::server::script::number::LUA_DIGITS;
use crate::server::script::run::RUN;

const ANY_COUNT: RangeInclusive<usize> = 0..=i32::MAX as usize;
const ANY_DEPTH: RangeInclusive<usize> = 1..=i32::MAX as usize;

#[derive(Clone, Copy, PartialEq)]
enum InvalidNumbers {
    Refuse,
    Write,
    Null,
}

#[derive(Clone, Copy)]
pub(in crate::server::script) struct JsonSettings {
    /// Whether an array that is too sparse becomes an object, rather than an error.
    convert_sparse: bool,
    /// An array is too sparse if its highest index exceeds `sparse_safe`, and its count times this.
    sparse_ratio: usize,
    sparse_safe: usize,
    encode_max_depth: usize,
    decode_max_depth: usize,
    precision: usize,
    keep_buffer: bool,
    encode_invalid_numbers: InvalidNumbers,
    decode_invalid_numbers: bool,
}

impl Default for JsonSettings {
    fn default() -> Self {
        Self {
            convert_sparse: false,
            sparse_ratio: 2,
            sparse_safe: 10,
            encode_max_depth: MAX_NESTING,
            decode_max_depth: MAX_NESTING,
            precision: LUA_DIGITS,
            keep_buffer: true,
            encode_invalid_numbers: InvalidNumbers::Refuse,
            decode_invalid_numbers: true,
        }
    }
}

pub(super) fn install(stack: &mut Stack) -> Result<()> {
    fill(Library::open(stack, "cjson")?, 0)
}

const METHODS: [(&str, Native); 10] = [
    ("new", new_instance),
    ("encode", |stack| encode::encode(stack, &for_one_argument(stack)?)),
    ("decode", |stack| decode::decode(stack, &for_one_argument(stack)?)),
    ("encode_max_depth", |stack| {
        change(stack, |stack, it| count(stack, 1, &mut it.encode_max_depth, ANY_DEPTH))
    }),
    ("decode_max_depth", |stack| {
        change(stack, |stack, it| count(stack, 1, &mut it.decode_max_depth, ANY_DEPTH))
    }),
    ("encode_number_precision", |stack| {
        change(stack, |stack, it| count(stack, 1, &mut it.precision, 1..=LUA_DIGITS))
    }),
    ("encode_keep_buffer", |stack| change(stack, |stack, it| switch(stack, &mut it.keep_buffer))),
    ("decode_invalid_numbers", |stack| {
        change(stack, |stack, it| switch(stack, &mut it.decode_invalid_numbers))
    }),
    ("encode_invalid_numbers", |stack| change(stack, encode_invalid_numbers)),
    ("encode_sparse_array", |stack| {
        change(stack, |stack, it| {
            switch(stack, &mut it.convert_sparse)?;
            count(stack, 2, &mut it.sparse_ratio, ANY_COUNT)?;
            count(stack, 3, &mut it.sparse_safe, ANY_COUNT)
        })
    }),
];

/// Each method has an upvalue that says which of the run's settings are its instance's.
fn fill(mut library: Library, instance: usize) -> Result<()> {
    library.set("_NAME", "cjson")?;
    library.set("_VERSION", "2.1.0")?;
    library.set("null", Value::Null)?;
    METHODS.into_iter().try_for_each(|(name, method)| library.define_with(name, method, &[instance.into()]))
}

fn new_instance(stack: &mut Stack) -> Result<()> {
    let instance = RUN.with(|run| run.json.len().max(1));
    stack.check_buffer(instance * size_of::<JsonSettings>())?;
    store(instance, JsonSettings::default());
    fill(Library::new(stack)?, instance)
}

fn instance(stack: &Stack) -> usize {
    if let Value::Number(instance) = stack.upvalue(1) { instance as usize } else { 0 }
}

fn settings(stack: &Stack) -> JsonSettings {
    RUN.with(|run| run.json.get(instance(stack)).copied().unwrap_or_default())
}

fn store(instance: usize, settings: JsonSettings) {
    RUN.with(|run| {
        run.json.resize(run.json.len().max(instance + 1), JsonSettings::default());
        run.json[instance] = settings;
    });
}

fn for_one_argument(stack: &Stack) -> Result<JsonSettings> {
    if stack.arguments() == 1 { Ok(settings(stack)) } else { Err(stack.bad(1, "expected 1 argument")) }
}

fn change(stack: &mut Stack, change: impl Fn(&mut Stack, &mut JsonSettings) -> Result<()>) -> Result<()> {
    let mut settings = settings(stack);
    change(stack, &mut settings).map(|()| store(instance(stack), settings))
}

/// Sets a number if it was given, and pushes it either way.
fn count(
    stack: &mut Stack,
    position: usize,
    setting: &mut usize,
    range: RangeInclusive<usize>,
) -> Result<()> {
    let given = usize::try_from(stack.integer_or(position, *setting as i64)?).ok();
    *setting = given.filter(|given| range.contains(given)).ok_or_else(|| {
        stack.bad(position, format_args!("expected integer between {} and {}", range.start(), range.end()))
    })?;
    stack.push(*setting)
}

/// Sets a switch if it was given, and pushes it either way.
fn switch(stack: &mut Stack, setting: &mut bool) -> Result<()> {
    *setting = match stack.argument(1) {
        Value::Nil => *setting,
        Value::Boolean(on) => on,
        _ => match stack.bytes(1)? {
            b"on" => true,
            b"off" => false,
            other => return Err(stack.bad(1, format_args!("invalid option '{}'", other.escape_ascii()))),
        },
    };
    stack.push(*setting)
}

fn encode_invalid_numbers(stack: &mut Stack, settings: &mut JsonSettings) -> Result<()> {
    let setting = &mut settings.encode_invalid_numbers;
    if let (Value::String(b"null"), _) | (Value::Nil, InvalidNumbers::Null) = (stack.argument(1), *setting) {
        *setting = InvalidNumbers::Null;
        return stack.push("null");
    }
    let mut on = *setting == InvalidNumbers::Write;
    switch(stack, &mut on)?;
    *setting = if on { InvalidNumbers::Write } else { InvalidNumbers::Refuse };
    Ok(())
}

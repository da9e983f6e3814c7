//! `cjson`. It is not built on a JSON crate because its strings are bytes, which need not be UTF-8.
//!
//! The global instance's settings last for one run. An instance from `cjson.new()` has its own.

mod decode;
mod encode;

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::rc::Rc;

use mlua::{IntoLua, Lua, Result, Table, Value};

use super::{Arguments, Library};
use crate::server::script::MAX_NESTING;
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
            precision: 14,
            keep_buffer: true,
            encode_invalid_numbers: InvalidNumbers::Refuse,
            decode_invalid_numbers: true,
        }
    }
}

pub(super) fn library(lua: &Lua) -> Result<Table> {
    instance(lua, None)
}

type Method = fn(&Arguments, &mut JsonSettings) -> Result<Vec<Value>>;

const METHODS: [(&str, Method); 9] = [
    ("encode", |args, settings| Ok(vec![encode::encode(one(args)?, settings)?])),
    ("decode", |args, settings| Ok(vec![decode::decode(one(args)?, settings)?])),
    ("encode_max_depth", |args, settings| {
        Ok(vec![count(args, 1, &mut settings.encode_max_depth, ANY_DEPTH)?])
    }),
    ("decode_max_depth", |args, settings| {
        Ok(vec![count(args, 1, &mut settings.decode_max_depth, ANY_DEPTH)?])
    }),
    ("encode_number_precision", |args, settings| Ok(vec![count(args, 1, &mut settings.precision, 1..=14)?])),
    ("encode_keep_buffer", |args, settings| Ok(vec![switch(args, &mut settings.keep_buffer)?])),
    ("decode_invalid_numbers", |args, settings| {
        Ok(vec![switch(args, &mut settings.decode_invalid_numbers)?])
    }),
    ("encode_invalid_numbers", encode_invalid_numbers),
    ("encode_sparse_array", |args, settings| {
        Ok(vec![
            switch(args, &mut settings.convert_sparse)?,
            count(args, 2, &mut settings.sparse_ratio, ANY_COUNT)?,
            count(args, 3, &mut settings.sparse_safe, ANY_COUNT)?,
        ])
    }),
];

fn instance(lua: &Lua, own_settings: Option<Rc<Cell<JsonSettings>>>) -> Result<Table> {
    let library = Library::new(lua)?;
    library.table.raw_set("_NAME", "cjson")?;
    library.table.raw_set("_VERSION", "2.1.0")?;
    library.table.raw_set("null", Value::NULL)?;
    library.define("new", |args| instance(args.lua, Some(Rc::default())))?;
    for (name, method) in METHODS {
        let own_settings = own_settings.clone();
        library.define(name, move |args| {
            let mut settings =
                own_settings.as_ref().map_or_else(|| RUN.with(|run| run.json), |own| own.get());
            let results = method(args, &mut settings)?;
            match &own_settings {
                Some(own) => own.set(settings),
                None => RUN.with(|run| run.json = settings),
            }
            Ok(mlua::MultiValue::from_vec(results))
        })?;
    }
    Ok(library.table)
}

fn one<'a>(args: &'a Arguments<'a>) -> Result<&'a Arguments<'a>> {
    if args.len() == 1 { Ok(args) } else { Err(args.bad(1, "expected 1 argument")) }
}

/// Sets a number if it was given, and returns it either way.
fn count(
    args: &Arguments,
    position: usize,
    setting: &mut usize,
    range: RangeInclusive<usize>,
) -> Result<Value> {
    let given = usize::try_from(args.integer_or(position, *setting as i64)?).ok();
    *setting = given.filter(|given| range.contains(given)).ok_or_else(|| {
        args.bad(position, format_args!("expected integer between {} and {}", range.start(), range.end()))
    })?;
    Ok(Value::Integer(*setting as i64))
}

/// Sets a switch if it was given, and returns it either way.
fn switch(args: &Arguments, setting: &mut bool) -> Result<Value> {
    *setting = match args.get(1) {
        Value::Nil => *setting,
        Value::Boolean(on) => *on,
        _ => match &*args.bytes(1)? {
            b"on" => true,
            b"off" => false,
            other => return Err(args.bad(1, format_args!("invalid option '{}'", other.escape_ascii()))),
        },
    };
    Ok(Value::Boolean(*setting))
}

fn encode_invalid_numbers(args: &Arguments, settings: &mut JsonSettings) -> Result<Vec<Value>> {
    let setting = &mut settings.encode_invalid_numbers;
    if args.get(1).as_string().is_some_and(|option| *option == "null") {
        *setting = InvalidNumbers::Null;
    } else if !args.get(1).is_nil() {
        let mut on = false;
        switch(args, &mut on)?;
        *setting = if on { InvalidNumbers::Write } else { InvalidNumbers::Refuse };
    }
    Ok(vec![match *setting {
        InvalidNumbers::Null => "null".into_lua(args.lua)?,
        other => Value::Boolean(other == InvalidNumbers::Write),
    }])
}

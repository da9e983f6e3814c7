//! Commands that treat a string as bits.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Args, Call, Family, Handler, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::{Deadline, Event, EventClass, OwnedValue};
use crate::resp::Reply;
use crate::text::{parse_i64, parse_u64};
use crate::value::bits::{self, Field, Overflow};

pub(super) const FAMILY: Family<Handler> = commands! { "bitmap":
    "getbit", 3, [READONLY FAST], Keys::FIRST, getbit, "Gives one bit of a string.";
    "setbit", 4, [WRITE DENYOOM], Keys::FIRST, setbit, "Sets one bit of a string and gives the old one.";
    "bitcount", -2, [READONLY], Keys::FIRST, bitcount, "Counts the bits that are set.";
    "bitpos", -3, [READONLY], Keys::FIRST, bitpos, "Finds the first bit that is set, or clear.";
    "bitop", -4, [WRITE DENYOOM], Keys::Range(2, -1, 1), bitop, "Stores the AND, OR, XOR or NOT of strings.";
    "bitfield", -2, [WRITE DENYOOM], Keys::FIRST, |call, reply| bitfield(call, reply, true),
        "Reads and changes integers of any width inside a string.";
    "bitfield_ro", -2, [READONLY FAST], Keys::FIRST, |call, reply| bitfield(call, reply, false),
        "Reads integers of any width inside a string.";
};

const SETBIT: Event = EventClass::String.event("setbit");

/// An offset that is given in units of `unit_bits`, in bits.
fn bit_offset(call: &Call, arg: &[u8], unit_bits: usize) -> Outcome<usize> {
    let offset = parse_u64(arg).and_then(|offset| usize::try_from(offset).ok()?.checked_mul(unit_bits));
    let offset = offset.filter(|offset| offset / 8 < call.max_string_bytes);
    offset.ok_or(Refusal::new("ERR bit offset is not an integer or out of range"))
}

fn single_bit(call: &Call) -> Outcome<Field> {
    Ok(Field { offset: bit_offset(call, call.args[2], 1)?, width: 1, signed: false })
}

fn getbit(call: &mut Call, reply: &mut Reply) -> Outcome {
    let bit = single_bit(call)?;
    reply.integer(bit.get(call.read_string(1)?.unwrap_or_default()));
    Ok(())
}

fn setbit(call: &mut Call, reply: &mut Reply) -> Outcome {
    let field = single_bit(call)?;
    let value = parse_i64(call.args[3]).filter(|value| matches!(value, 0 | 1));
    let value = value.ok_or(Refusal::new("ERR bit is not an integer or out of range"))?;
    change_fields(call, reply, &[Step { field, action: Action::Set(value), overflow: Overflow::Wrap }])
}

/// The range of BITCOUNT and BITPOS.
#[derive(Default)]
struct Span {
    start: i64,
    end: Option<i64>,
    in_bits: bool,
}

impl Span {
    fn parse(Args(args): Args) -> Outcome<Span> {
        if args.len() > 3 {
            return Err(Refusal::SYNTAX);
        }
        let index = |position: usize| args.get(position).map(|arg| integer(arg)).transpose();
        let start = index(0)?.unwrap_or(0);
        let in_bits = match args.get(2) {
            Some(unit) if !is(unit, "bit") && !is(unit, "byte") => return Err(Refusal::SYNTAX),
            unit => unit.is_some_and(|unit| is(unit, "bit")),
        };
        Ok(Span { start, end: index(1)?, in_bits })
    }

    /// An end before the start of the string counts as its first unit.
    fn bits_of(&self, string: &[u8]) -> Range<usize> {
        let unit_bits = if self.in_bits { 1 } else { 8 };
        let units = (string.len() * 8 / unit_bits) as i64;
        let index = |index: i64| if index < 0 { (units + index).max(0) } else { index.min(units) };
        let end = (index(self.end.unwrap_or(-1)) + 1).min(units);
        index(self.start) as usize * unit_bits..end as usize * unit_bits
    }
}

fn bitcount(call: &mut Call, reply: &mut Reply) -> Outcome {
    let span = Span::parse(call.args_from(2))?;
    let string = call.read_string(1)?.unwrap_or_default();
    let backwards = span.start < 0 && span.end.is_some_and(|end| end < span.start);
    reply.count(if backwards { 0 } else { bits::count_ones(string, span.bits_of(string)) as usize });
    Ok(())
}

fn bitpos(call: &mut Call, reply: &mut Reply) -> Outcome {
    let wanted = match integer(call.args[2])? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(Refusal::new("ERR The bit argument must be 1 or 0.")),
    };
    let span = Span::parse(call.args_from(3))?;
    let position = call.read_string(1)?.map_or((!wanted).then_some(0), |string| {
        let range = span.bits_of(string);
        // With no end given, the string is taken to go on in zeros.
        let beyond = (!wanted && span.end.is_none() && !range.is_empty()).then_some(range.end);
        bits::position(string, range, wanted).or(beyond)
    });
    reply.integer(position.map_or(-1, |position| position as i64));
    Ok(())
}

fn bitop(call: &mut Call, reply: &mut Reply) -> Outcome {
    let (name, inverts) = (call.args[1], is(call.args[1], "not"));
    let combine: fn(&mut Vec<u8>, &[u8]) = match name {
        _ if is(name, "and") => |result, other| bits::combine(result, other, |left, right| left & right),
        _ if is(name, "or") => |result, other| bits::combine(result, other, |left, right| left | right),
        _ if is(name, "xor") || inverts => {
            |result, other| bits::combine(result, other, |left, right| left ^ right)
        }
        _ => return Err(Refusal::SYNTAX),
    };
    if inverts && call.args.len() > 4 {
        return Err(Refusal::new("ERR BITOP NOT must be called with a single source key."));
    }
    let mut result = call.read_string(3)?.unwrap_or_default().to_vec();
    for key in 4..call.args.len() {
        combine(&mut result, call.read_string(key)?.unwrap_or_default());
    }
    if inverts {
        result.iter_mut().for_each(|byte| *byte = !*byte);
    }
    reply.count(result.len());
    let mut slot = call.write(2);
    if result.is_empty() {
        slot.remove(Event::DEL);
    } else {
        slot.put(&OwnedValue::from_string(result), Deadline::NEVER, EventClass::String.event("set"));
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Get,
    Set(i64),
    Add(i64),
}

/// One of BITFIELD's subcommands.
struct Step {
    field: Field,
    action: Action,
    overflow: Overflow,
}

fn parse_field(call: &Call, kind: &[u8], offset: &[u8]) -> Outcome<Field> {
    let (signed, width) = match kind.split_first().map(|(sign, width)| (sign, parse_u64(width))) {
        Some((b'i', Some(width @ 1..=64))) => (true, width as usize),
        Some((b'u', Some(width @ 1..=63))) => (false, width as usize),
        _ => {
            return Err(Refusal::new(
                "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but \
                 i64 is.",
            ));
        }
    };
    let offset = match offset {
        [b'#', index @ ..] => bit_offset(call, index, width)?,
        _ => bit_offset(call, offset, 1)?,
    };
    Ok(Field { offset, width, signed })
}

fn parse_overflow(arg: &[u8]) -> Outcome<Overflow> {
    let known = [("wrap", Overflow::Wrap), ("sat", Overflow::Saturate), ("fail", Overflow::Fail)];
    let found = known.into_iter().find(|(name, _)| is(arg, name));
    found.map(|(_, overflow)| overflow).ok_or(Refusal::new("ERR Invalid OVERFLOW type specified"))
}

fn parse_steps(call: &Call) -> Outcome<SmallVec<[Step; 4]>> {
    let (mut args, mut steps, mut overflow) = (call.args_from(2), SmallVec::new(), Overflow::Wrap);
    while let Some(name) = args.next() {
        if is(name, "overflow") {
            overflow = parse_overflow(args.value()?)?;
            continue;
        }
        let (kind, offset) = (args.value()?, args.value()?);
        let amount = match name {
            _ if is(name, "get") => None,
            _ if is(name, "set") || is(name, "incrby") => Some(args.value()?),
            _ => return Err(Refusal::SYNTAX),
        };
        let field = parse_field(call, kind, offset)?;
        let write = if is(name, "set") { Action::Set } else { Action::Add };
        let action = amount.map(integer).transpose()?.map_or(Action::Get, write);
        steps.push(Step { field, action, overflow });
    }
    Ok(steps)
}

fn bitfield(call: &mut Call, reply: &mut Reply, may_write: bool) -> Outcome {
    let steps = parse_steps(call)?;
    reply.array(steps.len());
    if steps.iter().all(|step| step.action == Action::Get) {
        let string = call.read_string(1)?.unwrap_or_default();
        steps.iter().for_each(|step| reply.integer(step.field.get(string)));
        Ok(())
    } else if may_write {
        change_fields(call, reply, &steps)
    } else {
        Err(Refusal::new("ERR BITFIELD_RO only supports the GET subcommand"))
    }
}

/// Lengthens the string for all the steps, then runs them, each with its own reply.
#[inline(always)]
fn change_fields(call: &mut Call, reply: &mut Reply, steps: &[Step]) -> Outcome {
    let writes = steps.iter().filter(|step| step.action != Action::Get);
    let needed = writes.map(|step| step.field.span().end).max().unwrap_or(0);
    if needed > call.max_string_bytes {
        return Err(Refusal::TOO_LARGE);
    }
    let mut slot = call.write(1);
    let (grows, mut changed) = (slot.string()?.map_or(0, <[u8]>::len) < needed, false);
    Ok(slot.patch_string(needed, |string, edit| {
        for &Step { field, action, overflow } in steps {
            let old = field.get(string);
            let new = match action {
                Action::Get => Some(old),
                Action::Set(value) if field.signed => field.fit(value.into(), overflow),
                // As in Redis, a negative number is too large for an unsigned field, not too small.
                Action::Set(value) => field.fit((value as u64).into(), overflow),
                Action::Add(amount) => field.fit(i128::from(old) + i128::from(amount), overflow),
            };
            let Some(new) = new else {
                reply.null();
                continue;
            };
            if action != Action::Get {
                field.set(string, new);
                changed |= grows || new != old;
            }
            reply.integer(if matches!(action, Action::Add(_)) { new } else { old });
        }
        if changed {
            edit.raise(SETBIT);
        }
    })?)
}

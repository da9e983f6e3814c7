//! DUMP and RESTORE.

use super::{Call, Family, Handler, Keys, Outcome, Refusal, commands, integer, is};
use crate::keyspace::{Deadline, Event, EventClass, OwnedValue, UnixMs, Usage};
use crate::rdb::{self, Fault, PayloadError};
use crate::resp::Reply;
use crate::value::Hash;

pub(super) const FAMILY: Family<Handler> = commands! { "generic":
    "dump", 2, [READONLY], Keys::FIRST, dump,
        "Gives a value in a form that RESTORE takes, here and in Redis and Valkey.";
    "restore", -4, [WRITE DENYOOM], Keys::FIRST, restore,
        "Creates a key from what DUMP gave, here or in Redis or Valkey.";
};

fn dump(call: &mut Call, reply: &mut Reply) -> Outcome {
    let value = call.read(1).map(|entry| entry.to_owned());
    reply.bulk_or_null(value.map(|value| rdb::dump(&value, call.txn.field_time())));
    Ok(())
}

#[derive(Default)]
struct Options {
    replace: bool,
    absolute: bool,
    usage: Option<Usage>,
}

impl Options {
    fn parse(call: &Call) -> Outcome<Options> {
        let (mut options, mut args) = (Options::default(), call.args_from(4));
        while let Some(option) = args.next() {
            match options.usage {
                _ if is(option, "replace") => options.replace = true,
                _ if is(option, "absttl") => options.absolute = true,
                None | Some(Usage::IdleSeconds(_)) if is(option, "idletime") => {
                    let seconds = integer(args.value()?)?.try_into();
                    let refusal = Refusal::new("ERR Invalid IDLETIME value, must be >= 0");
                    options.usage = Some(Usage::IdleSeconds(seconds.or(Err(refusal))?));
                }
                None | Some(Usage::Frequency(_)) if is(option, "freq") => {
                    let frequency = integer(args.value()?)?.try_into();
                    let refusal = Refusal::new("ERR Invalid FREQ value, must be >= 0 and <= 255");
                    options.usage = Some(Usage::Frequency(frequency.or(Err(refusal))?));
                }
                _ => return Err(Refusal::SYNTAX),
            }
        }
        Ok(options)
    }
}

fn restore(call: &mut Call, reply: &mut Reply) -> Outcome {
    let options = Options::parse(call)?;
    if !options.replace && call.txn.peek(call.db, call.key(1)).is_some() {
        return Err(Refusal::new("BUSYKEY Target key name already exists."));
    }
    let ttl = integer(call.args[2])?;
    if ttl < 0 {
        return Err(Refusal::new("ERR Invalid TTL value, must be >= 0"));
    }
    let value = rdb::restore(call.args[3]).map_err(|error| match error {
        PayloadError::Envelope => Refusal::new("ERR DUMP payload version or checksum are wrong"),
        PayloadError::Contents(fault @ Fault::Lacking(_)) => {
            Refusal::err(format_args!("Bad data format: {fault}"))
        }
        PayloadError::Contents(_) => Refusal::new("ERR Bad data format"),
    })?;
    let instant = ttl.checked_add(if options.absolute { 0 } else { call.txn.now() });
    let instant = Some(instant.ok_or_else(|| Refusal::invalid_expire_time("restore"))?).filter(|_| ttl != 0);

    let mut slot = call.write(1);
    if slot.is_already_over(Deadline::from(instant)) && !slot.is_fed() {
        slot.remove(Event::DEL);
    } else {
        slot.put_as_new(&value, instant.into());
        slot.raise(EventClass::Generic.event("restore"));
        options.usage.inspect(|&usage| slot.set_usage(usage));
        if call.txn.is_journaled() {
            log_restore(call, &value, instant);
        }
    }
    reply.ok();
    Ok(())
}

/// In a form that either Redis or Valkey can replay, whoever made the payload.
fn log_restore(call: &mut Call, value: &OwnedValue, instant: Option<UnixMs>) {
    let (key, payload, mut digits) = (call.args[1], call.args[3], itoa::Buffer::new());
    let rewritten = (!rdb::is_portable(payload)).then(|| rdb::dump(value, UnixMs::MIN));
    let instant = digits.format(instant.unwrap_or(0)).as_bytes();
    call.log(&[b"RESTORE", key, instant, rewritten.as_deref().unwrap_or(payload), b"REPLACE", b"ABSTTL"]);
    for field in value.collection::<Hash>().iter().flat_map(|hash| hash.stored()) {
        if let Some(deadline) = field.deadline {
            call.log(&[b"HPEXPIREAT", key, digits.format(deadline).as_bytes(), b"FIELDS", b"1", &field.name]);
        }
    }
}

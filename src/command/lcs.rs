//! LCS: what two strings have in common.

use super::{Call, Outcome, Refusal, integer, is};
use crate::keyspace::OwnedValue;
use crate::resp::Reply;
use crate::text::{CommonRun, MAX_TABLE_BYTES, common_runs};

#[derive(Default)]
struct Options {
    length: bool,
    indexes: bool,
    with_match_length: bool,
    min_match_length: i64,
}

impl Options {
    fn parse(call: &Call) -> Outcome<Options> {
        let (mut options, mut args) = (Options::default(), call.args_from(3));
        while let Some(option) = args.next() {
            match option {
                _ if is(option, "len") => options.length = true,
                _ if is(option, "idx") => options.indexes = true,
                _ if is(option, "withmatchlen") => options.with_match_length = true,
                _ if is(option, "minmatchlen") => options.min_match_length = integer(args.value()?)?,
                _ => return Err(Refusal::SYNTAX),
            }
        }
        if options.length && options.indexes {
            return Err(Refusal::new("ERR If you want both the length and indexes, please just use IDX."));
        }
        Ok(options)
    }

    fn write_matches(&self, reply: &mut Reply, runs: &[CommonRun]) {
        let shown = runs.iter().filter(|run| run.len as i64 >= self.min_match_length);
        reply.array(shown.clone().count());
        for run in shown {
            reply.array(2 + usize::from(self.with_match_length));
            for start in run.starts {
                reply.array(2);
                reply.count(start);
                reply.count(start + run.len - 1);
            }
            if self.with_match_length {
                reply.count(run.len);
            }
        }
    }
}

fn string_of(value: &Option<OwnedValue>) -> Outcome<&[u8]> {
    let string = value.as_ref().map_or(Ok(&[][..]), OwnedValue::string);
    string.or(Err(Refusal::new("ERR The specified keys must contain string values")))
}

pub(super) fn lcs(call: &mut Call, reply: &mut Reply) -> Outcome {
    let values = [1, 2].map(|key| call.read(key).map(|entry| entry.to_owned()));
    let (first, second) = (string_of(&values[0])?, string_of(&values[1])?);
    let options = Options::parse(call)?;
    let runs = common_runs(first, second).ok_or_else(|| {
        let mebibytes = MAX_TABLE_BYTES >> 20;
        Refusal::err(format_args!("Insufficient memory, transient memory for LCS exceeds {mebibytes} MiB"))
    })?;
    let length = runs.iter().map(|run| run.len).sum();
    if options.indexes {
        reply.map(2);
        reply.bulk("matches");
        options.write_matches(reply, &runs);
        reply.bulk("len");
        reply.count(length);
    } else if options.length {
        reply.count(length);
    } else {
        reply.bulk(Vec::from_iter(
            runs.iter().rev().flat_map(|run| &first[run.starts[0]..][..run.len]).copied(),
        ));
    }
    Ok(())
}

//! The catalogue's commands through `Db::call` and through the typed methods, on one thread.
//!
//! Rows and data are those of the `peers` benchmark, so that the two can be read side by side.

use std::time::Duration;

use anyhow::{Context, Result};
use comfy_table::Table;
use comfy_table::presets::ASCII_MARKDOWN;
use ebbtide::measure::client::Batch;
use ebbtide::measure::keys::Popularity;
use ebbtide::measure::load::Template;
use ebbtide::measure::output::rounded;
use ebbtide::measure::usage::thread_cpu;
use ebbtide::{Db, Keyspace, Response};
use indexmap::IndexMap;

use crate::catalogue::laps::{Laps, Subject, Tally};
use crate::catalogue::{Command, FAMILIES, Family, GET, SET_EX, SIZES, Shape, Slot, VALUE_SIZES};
use crate::typed::{self, Method};
use crate::{LARGE, VALUE};

const STRINGS: Shape = Shape { keys: LARGE as u64, members: 1, value_bytes: VALUE.len() };
const RUN_LENGTH: Duration = Duration::from_millis(100);
/// Arguments are made this much at a time, outside the timing. They are then in the cache, as a caller's are.
const BATCH_BYTES: usize = 32 * 1024;
/// These belong to a connection.
const SERVER_ONLY: [&str; 3] = ["PING", "INFO", "BLPOP without waiting"];

fn found(response: &Response) -> bool {
    match response {
        Response::Null => false,
        Response::Integer(number) => *number > 0,
        Response::Array(items) => items.iter().any(found),
        _ => true,
    }
}

fn call(db: &Db, words: &[&[u8]]) -> ebbtide::Result<bool> {
    db.call(words).map(|response| found(&response))
}

struct Caller<'a> {
    db: &'a Db,
    timed: Method,
}

impl Caller<'_> {
    fn each(&self, method: Method, template: &Template, slots: impl Iterator<Item = Slot>) -> Result<Tally> {
        let (mut slots, mut tally) = (slots.peekable(), Tally::default());
        while slots.peek().is_some() {
            let mut batch = Batch::default();
            for slot in slots.by_ref().take(BATCH_BYTES.div_ceil(template.bytes())) {
                template.fill(&mut batch, slot.numbers());
                tally.requests += 1;
            }
            let (commands, start) = (batch.commands()?, thread_cpu());
            for words in &commands {
                tally.blank_replies += u64::from(!method(self.db, words)?);
            }
            tally.cpu += thread_cpu() - start;
        }
        Ok(tally)
    }
}

impl Subject for Caller<'_> {
    fn untimed(&mut self, template: &Template, slots: impl Iterator<Item = Slot>) -> Result<()> {
        self.each(call, template, slots).map(drop)
    }

    fn timed(&mut self, template: &Template, slots: &[Slot]) -> Result<Tally> {
        self.each(self.timed, template, slots.iter().copied())
    }

    fn shortest_lap(&self) -> u64 {
        100
    }
}

/// Two cells for each of `commands`: through `Db::call`, and through a typed method if there is one.
fn cells(family: &Family, shape: Shape, commands: &[Command]) -> Result<Vec<[String; 2]>> {
    let db = &Keyspace::builder().build()?.db(0)?;
    family.load(shape, &mut Caller { db, timed: call })?;
    let cells = commands.iter().map(|&command| {
        let laps = Laps { command, shape, popularity: Popularity::Uniform, length: RUN_LENGTH };
        let cell = |timed| laps.run(&mut Caller { db, timed }).map(|tally| rounded(tally.rate()));
        Ok([cell(call)?, typed::method(command.name).map(cell).transpose()?.unwrap_or_default()])
    });
    cells.collect::<Result<_>>().context(family.name)
}

fn print_table(title: &str, columns: &[&str], rows: IndexMap<String, Vec<String>>) {
    let mut table = Table::new();
    let header = columns.iter().flat_map(|column| [format!("{column}: call"), "typed".into()]);
    table.load_style(ASCII_MARKDOWN).set_header([String::new()].into_iter().chain(header));
    table.add_rows(rows.into_iter().map(|(name, cells)| [vec![name], cells].concat()));
    println!("\n{title}, in thousands of operations per second of the caller's CPU\n\n{table}");
}

pub fn by_collection_size() -> Result<()> {
    let mut rows = IndexMap::<_, Vec<_>>::new();
    for family in FAMILIES {
        for shape in SIZES.into_iter().filter_map(|members| family.shape(STRINGS, members)) {
            let commands = family.commands_on(shape).filter(|command| !SERVER_ONLY.contains(&command.name));
            let commands: Vec<_> = commands.copied().collect();
            for (command, cells) in commands.iter().zip(cells(family, shape, &commands)?) {
                rows.entry(format!("{}: {}", family.name, command.name)).or_default().extend(cells);
            }
        }
    }
    print_table("Commands by the size of their collection", &["small", "1,000", "1M"], rows);
    Ok(())
}

pub fn by_value_size() -> Result<()> {
    let row = |(size, bytes): (&str, _)| {
        let cells = cells(Family::named("string"), STRINGS.with_values_of(bytes), &[GET, SET_EX])?;
        Ok((size.into(), cells.concat()))
    };
    print_table(
        "Strings by their size",
        &["GET", "SET EX"],
        VALUE_SIZES.into_iter().map(row).collect::<Result<_>>()?,
    );
    Ok(())
}

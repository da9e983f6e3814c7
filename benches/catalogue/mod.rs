//! The commands that both benchmarks time, the data that they run on, and how one is timed.
//!
//! Commands are templates. `$k` is a key, `$o` another key, `$v` a value, `$n` a member's number, `$m` its
//! name and `$u` a number that is used once. `$half` and `$last` are positions in a collection, and `$ten`
//! is the names of its first ten members.

mod families;
pub mod laps;

use anyhow::Result;
use ebbtide::measure::keys;
use ebbtide::measure::load::Template;

pub use families::{FAMILIES, GET, SET_EX};
use laps::Subject;

/// The template of a key.
pub const KEY: &str = "key:############";
pub const VALUE_SIZES: [(&str, usize); 7] = [
    ("8 B", 8),
    ("128 B", 128),
    ("1 KB", 1 << 10),
    ("4 KB", 4 << 10),
    ("16 KB", 16 << 10),
    ("128 KB", 128 << 10),
    ("1 MB", 1 << 20),
];
/// The members in a small, a large and a huge collection.
pub const SIZES: [u64; 3] = [10, 1000, 1_000_000];

pub struct Family {
    pub name: &'static str,
    /// Adds one member to a collection, or sets a string.
    add: &'static str,
    /// Its members are in hash tables, so adding them again changes nothing.
    hashed: bool,
    /// Those that change the data for good come last.
    pub commands: &'static [Command<'static>],
}

impl Family {
    pub fn named(name: &str) -> &'static Self {
        FAMILIES.iter().find(|family| family.name == name).expect("the family is in the catalogue")
    }

    /// The family's data with collections of `members`, if it has such. Strings count as small ones.
    pub fn shape(&self, strings: Shape, members: u64) -> Option<Shape> {
        if self.add.starts_with("SET ") {
            return (members == SIZES[0]).then_some(strings);
        }
        Some(Shape { keys: strings.keys.div_ceil(2 * members), members, ..strings })
    }

    pub fn load(&self, shape: Shape, subject: &mut impl Subject) -> Result<()> {
        let add = shape.template(self.add);
        subject.untimed(&add, shape.slots())?;
        if self.hashed {
            // Adding some again makes the peers finish rehashing, which would slow their first rows.
            subject.untimed(&add, shape.slots().step_by(3))?;
        }
        Ok(())
    }

    pub fn commands_on(&self, shape: Shape) -> impl Iterator<Item = &Command<'static>> {
        self.commands.iter().filter(move |command| command.reach == Reach::Few || shape.members < SIZES[2])
    }
}

/// How much of a collection a command touches.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Few,
    /// A share of its members, so it is not timed on huge collections.
    Many,
    /// As `Many`, and its reply holds them all.
    Whole,
}

/// What most replies are when a command does what its name says. Nil, zero and empty lists are blank.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Replies {
    Found,
    Blank,
    Either,
}

/// One row of a table. The untimed templates, any of which may be empty, keep the data as it was loaded.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub name: &'a str,
    pub timed: &'a str,
    /// Sent first, for each key.
    pub once: &'a str,
    /// Sent ahead of a lap, for each of its requests.
    pub before: &'a str,
    /// Sent after a lap, for each of its requests.
    pub after: &'a str,
    pub reach: Reach,
    pub replies: Replies,
}

pub const fn command<'a>(name: &'a str, timed: &'a str) -> Command<'a> {
    Command { name, timed, once: "", before: "", after: "", reach: Reach::Few, replies: Replies::Found }
}

impl<'a> Command<'a> {
    pub const fn once(self, once: &'a str) -> Self {
        Self { once, ..self }
    }

    pub const fn before(self, before: &'a str) -> Self {
        Self { before, ..self }
    }

    pub const fn after(self, after: &'a str) -> Self {
        Self { after, ..self }
    }

    pub const fn reach(self, reach: Reach) -> Self {
        Self { reach, ..self }
    }

    pub const fn replies(self, replies: Replies) -> Self {
        Self { replies, ..self }
    }
}

/// The size of the data.
#[derive(Clone, Copy)]
pub struct Shape {
    pub keys: u64,
    /// In each key; a string counts as one.
    pub members: u64,
    pub value_bytes: usize,
}

impl Shape {
    /// The most that all values take together, where their size is what varies.
    const MAX_DATA_BYTES: usize = 256 << 20;

    /// These keys, or fewer, with values of `value_bytes`.
    pub fn with_values_of(self, value_bytes: usize) -> Self {
        Self { keys: self.keys.min((Self::MAX_DATA_BYTES / value_bytes) as u64), value_bytes, ..self }
    }

    fn template(self, text: &str) -> Template {
        // The leading 1 keeps a padded number an integer in the servers' eyes.
        let width = self.members.to_string().len();
        let ten: Vec<_> = (0..10).map(|member| format!("member:1{member:0width$}")).collect();
        let meanings = [
            ("$ten", ten.join(" ")),
            ("$half", (self.members / 2).to_string()),
            ("$last", (self.members - 1).to_string()),
            ("$m", "member:$n".into()),
            ("$n", format!("1{}", "%".repeat(width))),
            ("$k", KEY.into()),
            ("$o", KEY.replace('#', "@")),
            ("$u", "^".repeat(9)),
            ("$v", keys::value(self.value_bytes)),
        ];
        Template::new(
            &meanings.iter().fold(text.to_owned(), |text, (name, meaning)| text.replace(name, meaning)),
        )
    }

    fn slot_count(self) -> u64 {
        self.keys * self.members
    }

    /// Every member of every key, in order.
    fn slots(self) -> impl Iterator<Item = Slot> {
        (0..self.slot_count()).map(move |index| self.slot(index, index))
    }

    fn slot(self, index: u64, serial: u64) -> Slot {
        Slot { key: index / self.members, member: index % self.members, serial, keys: self.keys }
    }
}

/// What one request is about.
#[derive(Clone, Copy)]
pub struct Slot {
    key: u64,
    member: u64,
    serial: u64,
    keys: u64,
}

impl Slot {
    /// The numbers for a template's holes, by their marks.
    pub fn numbers(self) -> impl FnMut(u8) -> u64 {
        let mut other = self.key;
        move |mark| match mark {
            b'#' => self.key,
            b'%' => self.member,
            b'^' => self.serial,
            _ => {
                other = keys::scatter(other + 1, self.keys);
                other
            }
        }
    }
}

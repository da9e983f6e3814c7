//! What the table says about a command.

use crate::text::parse_i64;

bitflags::bitflags! {
    /// Redis's command flags under their names, and some of our own.
    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    pub(crate) struct Flags: u32 {
        const WRITE = 1;
        const READONLY = 1 << 1;
        /// It may need memory, so it makes room first and is refused if there is none.
        const DENYOOM = 1 << 2;
        const ADMIN = 1 << 3;
        const PUBSUB = 1 << 4;
        const NOSCRIPT = 1 << 5;
        const BLOCKING = 1 << 6;
        const LOADING = 1 << 7;
        const STALE = 1 << 8;
        const SKIP_MONITOR = 1 << 9;
        const SKIP_SLOWLOG = 1 << 10;
        const FAST = 1 << 11;
        const NO_AUTH = 1 << 12;
        const MAY_REPLICATE = 1 << 13;
        const NO_MULTI = 1 << 14;
        const ALLOW_BUSY = 1 << 15;

        /// Ours, for prefetching: the first argument after the key is a score that it looks for.
        const AT_SCORE = 1 << 23;
        /// Ours, for prefetching: the first argument after the key is a member that it looks up.
        const AT_FIRST = 1 << 24;
        /// Ours, for prefetching: so is each argument after the key.
        const AT_EACH = 1 << 25;
        /// Ours, for prefetching: so is the last argument.
        const AT_LAST = 1 << 26;
        /// Ours, for prefetching: it works at the head of a list, or the lowest scores.
        const AT_FRONT = 1 << 27;
        /// Ours, for prefetching: it works at the other end.
        const AT_BACK = 1 << 28;
        /// Ours: it counts as exclusive if an option has a `*`, which may stand for any key.
        const PATTERNS = 1 << 29;
        /// Ours: it may touch keys that it does not name, so it runs in an exclusive transaction.
        const EXCLUSIVE = 1 << 30;
        /// Ours: it runs at once inside MULTI.
        const NOT_QUEUED = 1 << 31;
    }
}

impl Flags {
    /// Those that Redis knows.
    pub(crate) fn public(self) -> Flags {
        self & Flags::from_bits_retain(Flags::AT_SCORE.bits() - 1)
    }
}

/// Which arguments are keys. The command's name is argument 0.
#[derive(Clone, Copy)]
pub(crate) enum Keys {
    None,
    /// First, last and step. A negative last counts from the end.
    Range(usize, isize, usize),
    /// This argument is the number of keys, which follow it with this step.
    Counted(usize, usize),
    /// Argument 1 is a key, and argument 2 the number of those that follow.
    FirstThenCounted,
    Custom(fn(&[&[u8]]) -> Positions),
}

impl Keys {
    pub(crate) const FIRST: Keys = Keys::Range(1, 1, 1);
    pub(crate) const FIRST_TWO: Keys = Keys::Range(1, 2, 1);
    pub(crate) const ALL: Keys = Keys::Range(1, -1, 1);

    /// Every position is within `args`, whatever they hold. A count that is too large gives those that exist.
    #[inline(always)]
    pub(crate) fn positions(self, args: &[&[u8]]) -> Positions {
        let counted = |at: usize, step: usize| {
            let count =
                args.get(at).and_then(|count| parse_i64(count)).unwrap_or(0).clamp(0, args.len() as i64);
            Positions { start: at + 1, end: at + 1 + count as usize * step, step, extra: None }
        };
        let positions = match self {
            Keys::None => Positions::NONE,
            Keys::Range(start, last, step) => {
                let end =
                    if last < 0 { args.len().saturating_add_signed(last + 1) } else { last as usize + 1 };
                Positions { start, end, step, extra: None }
            }
            Keys::Counted(at, step) => counted(at, step),
            Keys::FirstThenCounted => Positions { extra: Some(1), ..counted(2, 1) },
            Keys::Custom(find) => find(args),
        };
        Positions { end: positions.end.min(args.len()), ..positions }
    }
}

/// A stepped range of arguments, and perhaps one more before it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Positions {
    pub(crate) extra: Option<usize>,
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) step: usize,
}

impl Positions {
    pub(crate) const NONE: Positions = Positions { extra: None, start: 0, end: 0, step: 1 };
}

impl Iterator for Positions {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        self.extra.take().or_else(|| {
            self.start += self.step;
            Some(self.start - self.step).filter(|&position| position < self.end)
        })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Spec {
    /// In lower case; a subcommand's is `container|name`.
    pub(crate) name: &'static str,
    /// The number of arguments with the name, or minus the least number.
    pub(crate) arity: i32,
    pub(crate) flags: Flags,
    pub(crate) keys: Keys,
    pub(crate) summary: &'static str,
}

impl Spec {
    #[inline]
    pub(crate) fn accepts(&self, args: usize) -> bool {
        if self.arity < 0 { args >= self.arity.unsigned_abs() as usize } else { args == self.arity as usize }
    }
}

pub(crate) struct Command<H> {
    pub(crate) spec: Spec,
    pub(crate) handler: H,
}

pub(crate) struct Family<H: 'static> {
    /// Redis's name for the group.
    pub(crate) name: &'static str,
    pub(crate) commands: &'static [Command<H>],
}

impl<H: Copy> Family<H> {
    /// Its commands with their family's name, for a [`super::Table`].
    pub(crate) fn rows<A>(&self, action: fn(H) -> A) -> impl Iterator<Item = (&'static str, Spec, A)> {
        self.commands.iter().map(move |command| (self.name, command.spec, action(command.handler)))
    }
}

/// Declares a [`Family`]. A row reads `"name", arity, [FLAGS], keys, handler, "Summary.";`.
macro_rules! commands {
    ($family:literal: $(
        $name:literal, $arity:literal, [$($flag:ident)*], $keys:expr, $handler:expr, $summary:literal;
    )*) => {
        $crate::command::Family {
            name: $family,
            commands: &[$($crate::command::Command {
                spec: $crate::command::Spec {
                    name: $name,
                    arity: $arity,
                    flags: $crate::command::Flags::empty()$(.union($crate::command::Flags::$flag))*,
                    keys: $keys,
                    summary: $summary,
                },
                handler: $handler,
            }),*],
        }
    };
}
pub(crate) use commands;

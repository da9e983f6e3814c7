//! Proving from its source that a script can run under the locks of its declared keys alone, beside others.
//!
//! Finding out while it runs would be too late. Two scripts that have each written, and then each want the
//! other's shard, can neither wait nor be undone. So a script is *confined* only if all of this is plain to
//! see:
//!
//! - It has no loop and no function, and calls nothing but the [`FUNCTIONS`], by their own names. So it ends
//!   as surely as a transaction does, and needs no BUSY.
//! - It cannot change `KEYS`, which it only indexes or counts, and never hides a name that the proof relies
//!   on.
//! - Each command is named by a literal and touches only its keys. Each of those is `KEYS[...]`, or a
//!   variable to which nothing else has been assigned so far. Control only moves forward, so later
//!   assignments are moot.
//!
//! Anything else runs exclusively, which is always right. The source has compiled, so its syntax is not
//! checked.

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use super::lexer::Token::{self, Literal, Number, Word};
use super::lexer::is_among;
use crate::command::{Flags, Keys};
use crate::server::commands::{Action, COMMANDS, transactions};

const MAX_TOKENS: usize = 2_000;
/// None of these runs Lua code or changes its arguments. A library's name stands for all that is in it.
const FUNCTIONS: &str = "assert error select tonumber tostring type unpack bit cmsgpack math struct \
    cjson.decode cjson.encode table.concat \
    string.byte string.char string.format string.len string.lower string.sub string.upper \
    redis.error_reply redis.setresp redis.sha1hex redis.status_reply redis.replicate_commands";
/// Beside the names in [`FUNCTIONS`]. `_VERSION` is a string, and would pass for a key where its variable
/// ends.
const RESERVED: [&[u8]; 4] = [b"KEYS", b"_G", b"_VERSION", b"server"];
const OPERATORS: &str = "+ - * / % ^ .. == ~= < <= > >= and or";

pub(super) fn is_confined(tokens: &[Token]) -> bool {
    let mut proof = Proof { rest: tokens, holds_key: HashMap::new(), earlier: Flags::empty() };
    tokens.len() <= MAX_TOKENS && proof.statements().is_some()
}

/// What is known of an expression.
#[derive(Clone, Copy, PartialEq)]
enum Known<'s> {
    /// `KEYS[...]` itself.
    Key,
    Variable(&'s [u8]),
    Text(&'s [u8]),
    /// It may be any number of values.
    Several,
    Nothing,
}

/// Each method reads one construct, and gives `None` if the proof fails there.
struct Proof<'t, 's> {
    rest: &'t [Token<'s>],
    /// By name, so a variable is doubted for the sake of any other that has had its name.
    holds_key: HashMap<&'s [u8], bool>,
    /// Those of the commands so far.
    earlier: Flags,
}

impl<'s> Proof<'_, 's> {
    fn next(&mut self) -> Option<Token<'s>> {
        self.rest.split_off_first().copied()
    }

    fn is_at(&self, words: &str) -> bool {
        matches!(self.rest.first(), Some(Word(word)) if is_among(words, word))
    }

    /// Takes the next token if it is one of these.
    fn skip(&mut self, words: &str) -> bool {
        self.is_at(words) && self.next().is_some()
    }

    fn expect(&mut self, word: &str) -> Option<()> {
        self.skip(word).then_some(())
    }

    fn name(&mut self) -> Option<&'s [u8]> {
        self.next()?.name()
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.skip(",") {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn statements(&mut self) -> Option<()> {
        while !self.rest.is_empty() {
            if self.skip("if elseif") {
                self.expression()?;
            } else if self.skip("return") {
                if !self.rest.is_empty() && !self.is_at("end else elseif ;") {
                    self.list(Self::expression)?;
                }
            } else if self.skip("local") {
                let names = self.list(|proof| proof.name().map(Known::Variable))?;
                self.assignment(&names)?;
            } else if !self.skip("then else do end ;") {
                let targets = self.list(Self::primary)?;
                self.assignment(&targets)?;
            }
        }
        Some(())
    }

    /// Reads the values, if there are any. A call that is a statement counts as a target without one.
    fn assignment(&mut self, targets: &[Known<'s>]) -> Option<()> {
        let values = if self.skip("=") { self.list(Self::expression)? } else { Vec::new() };
        let are_keys: Vec<bool> = values.into_iter().map(|value| self.is_key(value)).collect();
        for (position, &target) in targets.iter().enumerate() {
            match target {
                Known::Key => return None,
                Known::Variable(name) if is_reserved(name) => return None,
                Known::Variable(name) => {
                    *self.holds_key.entry(name).or_insert(true) &= are_keys.get(position) == Some(&true);
                }
                _ => {}
            }
        }
        Some(())
    }

    fn is_key(&self, value: Known) -> bool {
        value == Known::Key
            || matches!(value, Known::Variable(name) if self.holds_key.get(name) == Some(&true))
    }

    fn expression(&mut self) -> Option<Known<'s>> {
        let mut known = self.operand()?;
        while self.skip(OPERATORS) {
            known = self.operand().and(Some(Known::Nothing))?;
        }
        Some(known)
    }

    fn operand(&mut self) -> Option<Known<'s>> {
        match *self.rest {
            [Word(b"#"), Word(b"KEYS"), next, ..] if next != Word(b"[") => self.rest = &self.rest[2..],
            [Word(b"#" | b"-" | b"not"), ..] => _ = self.next().and_then(|_| self.operand())?,
            [Word(b"nil" | b"true" | b"false") | Number(_) | Literal(None), ..] => _ = self.next(),
            [Literal(Some(text)), ..] => return self.next().and(Some(Known::Text(text))),
            [Word(b"{"), ..] => self.table()?,
            _ => return self.primary(),
        }
        Some(Known::Nothing)
    }

    fn table(&mut self) -> Option<()> {
        self.expect("{")?;
        while !self.skip("}") {
            if self.skip("[") {
                self.expression().and_then(|_| self.expect("]")).and_then(|()| self.expect("="))?;
            } else if let [_, Word(b"="), rest @ ..] = self.rest {
                self.rest = rest;
            }
            self.expression()?;
            self.skip(", ;");
        }
        Some(())
    }

    /// A name, a call or parentheses, with any indexing after it.
    fn primary(&mut self) -> Option<Known<'s>> {
        let mut known = match *self.rest {
            [Word(b"KEYS"), Word(b"["), ..] => {
                self.rest = &self.rest[2..];
                self.expression().and_then(|_| self.expect("]")).and(Some(Known::Key))?
            }
            [Word(b"KEYS" | b"_G"), ..] => return None,
            [Word(b"("), ..] => {
                self.next();
                self.expression().and_then(|_| self.expect(")")).and(Some(Known::Nothing))?
            }
            [Word(function), Word(b"("), ..] => self.call(function, None, 2)?,
            [Word(library), Word(b"."), Word(member), Word(b"("), ..] => {
                self.call(library, Some(member), 4)?
            }
            _ => Known::Variable(self.name()?),
        };
        loop {
            if self.skip(".") {
                self.name()?;
            } else if self.skip("[") {
                self.expression().and_then(|_| self.expect("]"))?;
            } else {
                let is_called = self.is_at("( : {") || matches!(self.rest.first(), Some(Literal(_)));
                return (!is_called).then_some(known);
            }
            known = Known::Nothing;
        }
    }

    /// The name and the opening parenthesis are `tokens` long.
    fn call(&mut self, name: &[u8], member: Option<&[u8]>, tokens: usize) -> Option<Known<'s>> {
        self.rest = &self.rest[tokens..];
        let arguments = if self.is_at(")") { Vec::new() } else { self.list(Self::expression)? };
        self.expect(")")?;
        let name = if name == b"server" { b"redis" } else { name };
        let is_allowed = match member {
            Some(b"call" | b"pcall") if name == b"redis" => self.keeps_to_declared_keys(&arguments),
            Some(member) => is_among(FUNCTIONS, name) || is_among(FUNCTIONS, &[name, b".", member].concat()),
            None => is_among(FUNCTIONS, name),
        };
        is_allowed.then_some(Known::Several)
    }

    fn keeps_to_declared_keys(&mut self, arguments: &[Known]) -> bool {
        let Some(&Known::Text(name)) = arguments.first() else { return false };
        let Some(command) = COMMANDS.find(&[name]) else { return false };
        let earlier = self.earlier;
        self.earlier |= command.spec.flags;
        if matches!(command.action, Action::Session(_)) {
            return transactions::runs_beside_others(&command.spec, earlier);
        }
        // A call at the end may bring more words, some of which could be keys.
        let more = if arguments.last() == Some(&Known::Several) { 4 } else { 0 };
        let words = vec![&b""[..]; arguments.len() + more];
        !command.spec.flags.intersects(Flags::EXCLUSIVE | Flags::PATTERNS)
            && matches!(command.spec.keys, Keys::None | Keys::Range(..))
            && command
                .spec
                .keys
                .positions(&words)
                .all(|at| arguments.get(at).is_some_and(|&key| self.is_key(key)))
    }
}

fn is_reserved(name: &[u8]) -> bool {
    RESERVED.contains(&name)
        || FUNCTIONS
            .split_ascii_whitespace()
            .any(|known| known.split('.').next().map(str::as_bytes) == Some(name))
}

//! Finding a command by the name that a client sent.

use super::{Refusal, Spec};
use crate::resp::Reply;

const SLOTS: usize = 1024;

pub(crate) struct Row<A> {
    /// Its position in the table, for counters.
    pub(crate) id: usize,
    pub(crate) family: &'static str,
    pub(crate) spec: Spec,
    pub(crate) action: A,
    /// Its name's prefix, if that and the name's length are enough to tell a call of it.
    telling_prefix: Option<u64>,
}

/// A first word: a command, a container of subcommands, or both.
struct Name {
    name: &'static str,
    prefix: u64,
    own: Option<usize>,
    subcommands: Vec<usize>,
}

pub(crate) struct Table<A> {
    rows: Vec<Row<A>>,
    names: Vec<Name>,
    /// Open addressing over `names`.
    slots: Box<[Option<u16>; SLOTS]>,
}

/// With its length, this tells a name of up to eight bytes from any other, whatever the letter case. It is made
/// of the first eight.
#[inline(always)]
fn prefix(name: &[u8]) -> u64 {
    const ONES: u64 = u64::MAX / 255;
    let name = &name[..name.len().min(8)];
    let bytes = match (name.first_chunk(), name.last_chunk(), name) {
        (Some(&first), Some(&last), _) => {
            u64::from(u32::from_le_bytes(first)) | u64::from(u32::from_le_bytes(last)) << 32
        }
        (.., []) => 0,
        _ => u32::from_le_bytes([name[0], name[name.len() / 2], name[name.len() - 1], 0]).into(),
    };
    // Each sum reaches a byte's high bit from the letter that it names on.
    let from = |letter: u8| (bytes & (ONES * 0x7f)) + ONES * u64::from(0x80 - letter);
    let capitals = from(b'A') & !from(b'Z' + 1) & !bytes & (ONES * 0x80);
    bytes | capitals >> 2
}

impl<A> Table<A> {
    pub(crate) fn new(commands: impl Iterator<Item = (&'static str, Spec, A)>) -> Table<A> {
        let mut table = Table { rows: Vec::new(), names: Vec::new(), slots: Box::new([None; SLOTS]) };
        for (id, (family, spec, action)) in commands.enumerate() {
            let first_word = spec.name.split('|').next().unwrap_or_default();
            let index = table.search(first_word.as_bytes()).unwrap_or_else(|slot| {
                let prefix = prefix(first_word.as_bytes());
                table.slots[slot] = Some(table.names.len() as u16);
                table.names.push(Name { name: first_word, prefix, own: None, subcommands: Vec::new() });
                table.names.len() - 1
            });
            if first_word == spec.name {
                assert!(table.names[index].own.replace(id).is_none(), "{first_word} is declared twice");
            } else {
                table.names[index].subcommands.push(id);
            }
            table.rows.push(Row { id, family, spec, action, telling_prefix: None });
        }
        for name in table.names.iter().filter(|name| name.name.len() <= 8 && name.subcommands.is_empty()) {
            name.own.into_iter().for_each(|id| table.rows[id].telling_prefix = Some(name.prefix));
        }
        table
    }

    pub(crate) fn rows(&self) -> &[Row<A>] {
        &self.rows
    }

    /// The name's index, or the slot where it would go.
    #[inline(always)]
    fn search(&self, word: &[u8]) -> Result<usize, usize> {
        let prefix = prefix(word);
        let mut slot = (prefix.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize;
        loop {
            let index = usize::from(self.slots[slot].ok_or(slot)?);
            let name = &self.names[index];
            if name.prefix == prefix
                && name.name.len() == word.len()
                && (word.len() <= 8 || word.eq_ignore_ascii_case(name.name.as_bytes()))
            {
                return Ok(index);
            }
            slot = (slot + 1) % SLOTS;
        }
    }

    /// The command that `args` names, whatever their number.
    #[inline(always)]
    pub(crate) fn find(&self, args: &[&[u8]]) -> Option<&Row<A>> {
        let name = &self.names[self.search(args.first()?).ok()?];
        match args.get(1).filter(|_| !name.subcommands.is_empty()) {
            None => name.own.map(|id| &self.rows[id]),
            Some(word) => self.subcommands(name).find(|(name, _)| super::is(word, name)).map(|(_, row)| row),
        }
    }

    fn subcommands<'t>(&'t self, name: &'t Name) -> impl Iterator<Item = (&'static str, &'t Row<A>)> {
        name.subcommands
            .iter()
            .map(|&id| &self.rows[id])
            .map(|row| (&row.spec.name[name.name.len() + 1..], row))
    }

    /// The command that `args` call correctly. If there is none, [`Table::why_not`] says why.
    #[inline(always)]
    pub(crate) fn resolve(&self, args: &[&[u8]]) -> Option<&Row<A>> {
        self.find(args).filter(|row| row.spec.accepts(args.len()))
    }

    /// As [`Table::resolve`], but without its chain of loads if `args` call `previous` again, as pipelines
    /// do.
    #[inline(always)]
    pub(crate) fn resolve_after<'t>(
        &'t self,
        previous: Option<&'t Row<A>>,
        args: &[&[u8]],
    ) -> Option<&'t Row<A>> {
        match (previous, args.first()) {
            (Some(row), Some(word))
                if row.spec.name.len() == word.len() && row.telling_prefix == Some(prefix(word)) =>
            {
                row.spec.accepts(args.len()).then_some(row)
            }
            _ => self.resolve(args),
        }
    }

    #[cold]
    pub(crate) fn why_not(&self, args: &[&[u8]]) -> Refusal {
        let word = args.first().copied().unwrap_or_default();
        match (self.find(args), self.search(word).map(|index| self.names[index].name), args.get(1)) {
            (Some(row), ..) => Refusal::arity(row.spec.name),
            (None, Ok(container), None) => Refusal::arity(container),
            (None, Ok(container), Some(subcommand)) => Refusal::unknown_subcommand(container, subcommand),
            (None, Err(_), _) => Refusal::unknown_command(word, args.get(1..).unwrap_or_default()),
        }
    }

    /// The answer to `CONTAINER HELP`.
    pub(crate) fn help(&self, container: &[u8], reply: &mut Reply) {
        let Ok(name) = self.search(container).map(|index| &self.names[index]) else { return reply.array(0) };
        reply.array(1 + 2 * name.subcommands.len());
        reply.status(format!("{} <subcommand> [<arg> ...]. Subcommands are:", name.name.to_uppercase()));
        for (word, row) in self.subcommands(name) {
            reply.status(word.to_uppercase());
            reply.status(format!("    {}", row.spec.summary));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::prefix;

    #[test]
    fn a_prefix_tells_short_names_apart_by_all_but_their_letter_case() {
        for len in 1..=8 {
            for (at, byte) in (0..len).flat_map(|at| (0..=u8::MAX).map(move |byte| (at, byte))) {
                let name = &b"az_@[`{9"[..len];
                let mut other = name.to_vec();
                other[at] = byte;
                assert_eq!(prefix(&other) == prefix(name), other.eq_ignore_ascii_case(name), "{other:?}");
            }
        }
    }
}

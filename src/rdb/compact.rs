//! The four layouts in which Redis keeps a small collection as one string: listpack, ziplist, intset and
//! zipmap. All are read front to back; only the listpack is written, as streams have no other form.

use super::Fault;
use super::source::{Cursor, Source, Text};

const TERMINATOR: u8 = 0xff;
/// A 16-bit count of this value means that there were too many items to count.
const UNCOUNTED: u16 = u16::MAX;
const LISTPACK_HEADER_BYTES: usize = 6;
const WRONG_COUNT: Fault = Fault::Corrupt("a packed collection with the wrong count");

#[derive(Clone, Copy)]
pub(super) enum Compact {
    Listpack,
    Ziplist,
    Intset,
    Zipmap,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Item<'a> {
    Bytes(&'a [u8]),
    Integer(i64),
}

/// A reader of the items in one compact string.
#[derive(Clone)]
pub(super) struct Items<'a> {
    layout: Compact,
    /// The items, without header or terminator.
    rest: Cursor<'a>,
    promised: Option<usize>,
    read: usize,
    intset_width: usize,
}

impl<'a> Items<'a> {
    pub(super) fn new(layout: Compact, bytes: &'a [u8]) -> Result<Self, Fault> {
        let mut rest = Cursor(bytes);
        let mut intset_width = 0;
        let promised = match layout {
            Compact::Listpack | Compact::Ziplist => {
                if u32::from_le_bytes(rest.array()?) as usize != bytes.len() {
                    return Err(Fault::Corrupt("a packed collection of the wrong size"));
                }
                if let Compact::Ziplist = layout {
                    let _offset_of_last_item = rest.take(4)?;
                }
                Some(u16::from_le_bytes(rest.array()?)).filter(|&count| count != UNCOUNTED).map(usize::from)
            }
            Compact::Intset => {
                intset_width = u32::from_le_bytes(rest.array()?) as usize;
                if !matches!(intset_width, 2 | 4 | 8) {
                    return Err(Fault::Corrupt("a set of integers of an unknown width"));
                }
                Some(u32::from_le_bytes(rest.array()?) as usize)
            }
            Compact::Zipmap => {
                Some(usize::from(rest.byte()?)).filter(|&pairs| pairs < 254).map(|pairs| 2 * pairs)
            }
        };
        if intset_width == 0 && rest.0.split_off_last() != Some(&TERMINATOR) {
            return Err(Fault::Corrupt("a packed collection without its terminator"));
        }
        Ok(Items { layout, rest, promised, read: 0, intset_width })
    }

    /// Whether any item is left. At the end, checks the count that the header gave.
    #[inline]
    pub(super) fn has_more(&self) -> Result<bool, Fault> {
        if self.rest.0.is_empty() && self.promised.is_some_and(|count| count != self.read) {
            return Err(WRONG_COUNT);
        }
        Ok(!self.rest.0.is_empty())
    }

    /// Before any is read: how many items there should be, which is no more than their bytes.
    pub(super) fn count(&self) -> Result<usize, Fault> {
        if let Some(count) = self.promised {
            return if count <= self.rest.0.len() { Ok(count) } else { Err(WRONG_COUNT) };
        }
        let mut items = self.clone();
        while items.has_more()? {
            items.item()?;
        }
        Ok(items.read)
    }

    /// Checks that all have been read.
    pub(super) fn end(&self) -> Result<(), Fault> {
        if self.has_more()? { Err(WRONG_COUNT) } else { Ok(()) }
    }

    #[inline(always)]
    pub(super) fn item(&mut self) -> Result<Item<'a>, Fault> {
        if let Compact::Listpack = self.layout
            && let Some(item) = short_listpack_item(&mut self.rest.0)
        {
            self.read += 1;
            return Ok(item);
        }
        self.any_item()
    }

    fn any_item(&mut self) -> Result<Item<'a>, Fault> {
        let item = match self.layout {
            Compact::Listpack => long_listpack_item(&mut self.rest),
            Compact::Ziplist => ziplist_item(&mut self.rest),
            Compact::Intset => self.rest.signed(self.intset_width).map(Item::Integer),
            Compact::Zipmap => zipmap_item(&mut self.rest, self.read % 2 == 1),
        };
        self.read += 1;
        item.map_err(|_| Fault::Corrupt("a packed collection with a malformed or missing item"))
    }

    #[inline(always)]
    pub(super) fn text(&mut self) -> Result<Text<'a>, Fault> {
        Ok(match self.item()? {
            Item::Bytes(bytes) => Text::Plain(bytes),
            Item::Integer(number) => Text::of_integer(number),
        })
    }

    #[inline(always)]
    pub(super) fn integer(&mut self) -> Result<i64, Fault> {
        match self.item()? {
            Item::Integer(number) => Ok(number),
            Item::Bytes(_) => Err(Fault::Corrupt("text where a packed collection needs a number")),
        }
    }
}

/// The commonest items, whose size is repeated in one byte. Any other is left unread.
#[inline(always)]
fn short_listpack_item<'a>(rest: &mut &'a [u8]) -> Option<Item<'a>> {
    let (item, size) = match **rest {
        [first @ 0x00..=0x7f, ..] => (Item::Integer(first.into()), 1),
        [first @ 0x80..=0xbf, ..] => {
            let size = 1 + usize::from(first & 0x3f);
            (Item::Bytes(rest.get(1..size)?), size)
        }
        [first @ 0xc0..=0xdf, low, ..] => {
            (Item::Integer((i16::from_be_bytes([first, low]) << 3 >> 3).into()), 2)
        }
        _ => return None,
    };
    *rest = rest.get(size + 1..)?;
    Some(item)
}

fn long_listpack_item<'a>(rest: &mut Cursor<'a>) -> Result<Item<'a>, Fault> {
    let before = rest.0.len();
    let item = match rest.byte()? {
        first @ 0xe0..=0xef => {
            let len = u16::from_be_bytes([first & 0x0f, rest.byte()?]);
            Item::Bytes(rest.borrow(len.into())?)
        }
        0xf0 => {
            let len = u32::from_le_bytes(rest.array()?);
            Item::Bytes(rest.borrow(len as usize)?)
        }
        first @ 0xf1..=0xf3 => Item::Integer(rest.signed(usize::from(first - 0xef))?),
        0xf4 => Item::Integer(rest.signed(8)?),
        _ => return Err(Fault::Corrupt("an unknown item")),
    };
    let size = before - rest.0.len();
    // Older servers spent one group too many on the sizes that fill theirs exactly.
    let padded = matches!(size, 0x3fff | 0x1f_ffff | 0xfff_ffff) && rest.0.first() == Some(&0);
    rest.take(back_link_width(size) + usize::from(padded))?;
    Ok(item)
}

/// How many 7-bit groups an item's size takes when it is repeated after the item.
#[inline]
fn back_link_width(size: usize) -> usize {
    (size.max(1).ilog2() / 7 + 1) as usize
}

fn ziplist_item<'a>(rest: &mut Cursor<'a>) -> Result<Item<'a>, Fault> {
    if rest.byte()? == 0xfe {
        let _long_size_of_previous_item = rest.take(4)?;
    }
    let first = rest.byte()?;
    let len = match first {
        0x00..=0x3f => usize::from(first),
        0x40..=0x7f => u16::from_be_bytes([first & 0x3f, rest.byte()?]).into(),
        0x80..=0xbf => u32::from_be_bytes(rest.array()?) as usize,
        0xfe => return rest.signed(1).map(Item::Integer),
        0xc0 => return rest.signed(2).map(Item::Integer),
        0xf0 => return rest.signed(3).map(Item::Integer),
        0xd0 => return rest.signed(4).map(Item::Integer),
        0xe0 => return rest.signed(8).map(Item::Integer),
        0xf1..=0xfd => return Ok(Item::Integer((first - 0xf1).into())),
        _ => return Err(Fault::Corrupt("an unknown item")),
    };
    rest.borrow(len).map(Item::Bytes)
}

fn zipmap_item<'a>(rest: &mut Cursor<'a>, is_value: bool) -> Result<Item<'a>, Fault> {
    let len = match rest.byte()? {
        254 => u32::from_le_bytes(rest.array()?) as usize,
        len => len.into(),
    };
    let slack = if is_value { rest.byte()? } else { 0 };
    let bytes = rest.borrow(len)?;
    rest.take(slack.into())?;
    Ok(Item::Bytes(bytes))
}

/// A listpack being written.
pub(super) struct Listpack {
    bytes: Vec<u8>,
    count: usize,
}

impl Listpack {
    /// In a buffer that is used again.
    pub(super) fn new(mut bytes: Vec<u8>) -> Self {
        bytes.clear();
        bytes.resize(LISTPACK_HEADER_BYTES, 0);
        Listpack { bytes, count: 0 }
    }

    #[inline(always)]
    pub(super) fn push_integer(&mut self, number: i64) {
        let start = self.bytes.len();
        match number {
            0..=127 => {
                self.count += 1;
                return self.bytes.extend_from_slice(&[number as u8, 1]);
            }
            -4096..=4095 => self.bytes.extend((number as u16 & 0x1fff | 0xc000).to_be_bytes()),
            _ => {
                let fits = |&(_, width): &(u8, usize)| matches!(number >> (8 * width - 1), 0 | -1);
                let (first, width) =
                    [(0xf1, 2), (0xf2, 3), (0xf3, 4)].into_iter().find(fits).unwrap_or((0xf4, 8));
                self.bytes.push(first);
                self.bytes.extend_from_slice(&number.to_le_bytes()[..width]);
            }
        }
        self.end_item(start);
    }

    #[inline]
    pub(super) fn push_bytes(&mut self, bytes: &[u8]) {
        let start = self.bytes.len();
        match bytes.len() {
            len @ 0..64 => self.bytes.push(0x80 | len as u8),
            len @ 64..4096 => self.bytes.extend((0xe000 | len as u16).to_be_bytes()),
            len => {
                self.bytes.push(0xf0);
                self.bytes.extend((len as u32).to_le_bytes());
            }
        }
        self.bytes.extend_from_slice(bytes);
        self.end_item(start);
    }

    #[inline(always)]
    fn end_item(&mut self, start: usize) {
        let size = self.bytes.len() - start;
        let last = back_link_width(size) - 1;
        self.bytes.push((size >> (7 * last)) as u8);
        (0..last).rev().for_each(|group| self.bytes.push((size >> (7 * group)) as u8 | 0x80));
        self.count += 1;
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.bytes.push(TERMINATOR);
        let size = self.bytes.len() as u32;
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..6].copy_from_slice(&u16::try_from(self.count).unwrap_or(UNCOUNTED).to_le_bytes());
        self.bytes
    }
}

//! Writing lengths, numbers and strings.

use std::io::{self, Write};

/// The counterpart of [`Source`](super::source::Source).
pub(super) trait Output: Write {
    #[inline]
    fn put_byte(&mut self, byte: u8) -> io::Result<()> {
        self.write_all(&[byte])
    }

    #[inline]
    fn put_time(&mut self, unix_ms: u64) -> io::Result<()> {
        self.write_all(&unix_ms.to_le_bytes())
    }

    #[inline(always)]
    fn put_length(&mut self, length: u64) -> io::Result<()> {
        match length {
            0..0x40 => self.put_byte(length as u8),
            0x40..0x4000 => self.write_all(&(length as u16 | 0x4000).to_be_bytes()),
            0x4000..=0xffff_ffff => {
                self.put_byte(0x80).and_then(|()| self.write_all(&(length as u32).to_be_bytes()))
            }
            _ => self.put_byte(0x81).and_then(|()| self.write_all(&length.to_be_bytes())),
        }
    }

    #[inline]
    fn put_count(&mut self, count: usize) -> io::Result<()> {
        self.put_length(count as u64)
    }

    #[inline(always)]
    fn put_string(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.put_count(bytes.len())?;
        self.write_all(bytes)
    }
}

impl<W: Write + ?Sized> Output for W {}

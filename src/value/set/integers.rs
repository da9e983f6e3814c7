//! A sorted array of integers, each as wide as the widest needs: 2, 4 or 8 bytes.
//!
//! The numbers are little-endian, and a last byte gives their width. A new array has no bytes.

#[derive(Clone, Debug, Default)]
pub(crate) struct Integers(Vec<u8>);

impl Integers {
    pub(super) fn from_bytes(bytes: Vec<u8>) -> Self {
        Integers(bytes)
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        self.0
    }

    pub(super) fn byte_len(&self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.0.len() >> self.width().trailing_zeros()
    }

    #[inline]
    pub(super) fn at(&self, position: usize) -> i64 {
        match self.width() {
            2 => i16::from_le_bytes(self.0.as_chunks().0[position]).into(),
            4 => i32::from_le_bytes(self.0.as_chunks().0[position]).into(),
            _ => i64::from_le_bytes(self.0.as_chunks().0[position]),
        }
    }

    /// The position of a number, or the one that it would take.
    #[inline]
    pub(super) fn search(&self, number: i64) -> Result<usize, usize> {
        match self.width() {
            2 => {
                self.0.as_chunks().0.binary_search_by_key(&number, |&bytes| i16::from_le_bytes(bytes).into())
            }
            4 => {
                self.0.as_chunks().0.binary_search_by_key(&number, |&bytes| i32::from_le_bytes(bytes).into())
            }
            _ => self.0.as_chunks().0.binary_search_by_key(&number, |&bytes| i64::from_le_bytes(bytes)),
        }
    }

    pub(super) fn insert(&mut self, position: usize, number: i64) {
        let needed = match number {
            _ if i16::try_from(number).is_ok() => 2,
            _ if i32::try_from(number).is_ok() => 4,
            _ => 8,
        };
        if needed > self.width() || self.0.is_empty() {
            let numbers =
                (0..self.len()).flat_map(|index| self.at(index).to_le_bytes().into_iter().take(needed));
            self.0 = numbers.chain([needed as u8]).collect();
        }
        let (width, start) = (self.width(), position * self.width());
        self.0.reserve_exact(width);
        self.0.splice(start..start, number.to_le_bytes()[..width].iter().copied());
    }

    pub(super) fn remove(&mut self, position: usize) {
        let width = self.width();
        self.0.drain(position * width..(position + 1) * width);
    }

    #[inline]
    fn width(&self) -> usize {
        self.0.last().map_or(2, |&width| width.into())
    }
}

//! A sorted array of integers, each as wide as the widest needs: 2, 4 or 8 bytes.
//!
//! The numbers are little-endian, and a last byte gives their width. A new array has no bytes.

/// `B` is a vector to change it, or a slice to read it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Integers<B = Vec<u8>>(pub(super) B);

impl<B: std::ops::Deref<Target = [u8]>> Integers<B> {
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

    #[inline]
    fn width(&self) -> usize {
        self.0.last().map_or(2, |&width| width.into())
    }
}

fn width_for(number: i64) -> usize {
    match number {
        _ if i16::try_from(number).is_ok() => 2,
        _ if i32::try_from(number).is_ok() => 4,
        _ => 8,
    }
}

impl Integers {
    pub(super) fn of_sorted(numbers: &[i64]) -> Integers {
        let widest = numbers.first().into_iter().chain(numbers.last()).map(|&number| width_for(number)).max();
        widest.map_or_else(Integers::default, |width| Integers::of_width(width, numbers.iter().copied()))
    }

    fn of_width(width: usize, numbers: impl ExactSizeIterator<Item = i64>) -> Integers {
        let mut bytes = Vec::with_capacity(numbers.len() * width + 1);
        numbers.for_each(|number| bytes.extend_from_slice(&number.to_le_bytes()[..width]));
        bytes.push(width as u8);
        Integers(bytes)
    }

    pub(super) fn insert(&mut self, position: usize, number: i64) {
        let needed = width_for(number);
        if needed > self.width() || self.0.is_empty() {
            *self = Integers::of_width(needed, (0..self.len()).map(|index| self.at(index)));
        }
        let (width, start) = (self.width(), position * self.width());
        let end = self.0.len();
        if end + width > self.0.capacity() {
            self.0.reserve_exact(crate::value::allocation_size(end + width) - end);
        }
        self.0.resize(end + width, 0);
        self.0.copy_within(start..end, start + width);
        self.0[start..start + width].copy_from_slice(&number.to_le_bytes()[..width]);
    }

    pub(super) fn remove(&mut self, position: usize) {
        let width = self.width();
        self.0.drain(position * width..(position + 1) * width);
    }
}

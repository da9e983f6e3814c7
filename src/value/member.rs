//! A member on its way from one set or sorted set to another, as in a union or an intersection.

use super::element::Element;

/// It stays in the form that its source has it in, which saves work where the next set has the same.
#[derive(Clone, Copy)]
pub(crate) enum Member<'a> {
    Text(&'a [u8]),
    Number(i64),
    /// As [`super::element::Encoded`] has it.
    Stored(&'a [u8]),
    /// With its hash, which is the same in every table.
    Hashed(&'a [u8], u32),
}

impl<'a> Member<'a> {
    #[inline(always)]
    pub(crate) fn text(self) -> Element<'a> {
        match self {
            Member::Text(text) | Member::Hashed(text, _) => Element::Borrowed(text),
            Member::Number(number) => Element::from_number(number),
            Member::Stored(stored) => Element::decode(stored),
        }
    }
}

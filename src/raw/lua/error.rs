//! How a native or a call of Lua code ends, other than by returning.

use std::fmt::Display;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(crate) enum Error {
    Message(Box<Message>),
    /// Lua code raised the value that is on top of the stack.
    Thrown,
    /// A refinement leaves this call to the function that it refines.
    Declined,
}

#[derive(Debug)]
pub(crate) struct Message {
    pub(crate) form: Form,
    pub(crate) text: Vec<u8>,
}

/// The value that Lua code sees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Plain,
    /// After the position of the native's caller, as the errors of Lua's own functions are.
    Located,
    /// `{err = text}`.
    Table,
}

impl Error {
    #[cold]
    fn new(form: Form, text: Vec<u8>) -> Error {
        Error::Message(Box::new(Message { form, text }))
    }

    pub(crate) fn plain(text: impl Into<Vec<u8>>) -> Error {
        Error::new(Form::Plain, text.into())
    }

    pub(crate) fn located(text: impl Display) -> Error {
        Error::new(Form::Located, text.to_string().into())
    }

    /// Raised as `{err = text}`.
    pub(crate) fn table(text: impl Into<Vec<u8>>) -> Error {
        Error::new(Form::Table, text.into())
    }

    pub(crate) fn out_of_memory() -> Error {
        Error::plain("not enough memory")
    }

    /// Empty unless it is a message.
    pub(crate) fn text(&self) -> &[u8] {
        if let Error::Message(message) = self { &message.text } else { b"" }
    }

    pub(crate) fn is_table(&self) -> bool {
        matches!(self, Error::Message(message) if message.form == Form::Table)
    }
}

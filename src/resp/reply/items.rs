//! The items of a reply. Each method picks the form that the connection's protocol version has for it.

use std::sync::Arc;

use super::Reply;
use crate::text::push_f64;
use crate::value::Object;

/// A shorter string is copied faster than it is sent on its own.
const SHARE_FROM_BYTES: usize = 8 << 10;
/// From here on, a string that cannot be shared gets a chunk of its own.
const APART_FROM_BYTES: usize = 16 << 10;

#[inline(always)]
pub(in crate::resp) fn push_header(out: &mut Vec<u8>, kind: u8, count: usize) {
    match count {
        0..10 => out.extend_from_slice(&[kind, b'0' + count as u8, b'\r', b'\n']),
        10..100 => {
            out.extend_from_slice(&[kind, b'0' + count as u8 / 10, b'0' + count as u8 % 10, b'\r', b'\n'])
        }
        _ => push_line(out, kind, itoa::Buffer::new().format(count).as_bytes()),
    }
}

#[inline]
fn push_line(out: &mut Vec<u8>, kind: u8, line: &[u8]) {
    out.push(kind);
    out.extend_from_slice(line);
    out.extend_from_slice(b"\r\n");
}

/// Line breaks become spaces, so that a client's text cannot pass for another reply.
fn one_line(text: &[u8]) -> impl Iterator<Item = u8> {
    text.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte })
}

impl Reply {
    #[inline]
    pub(crate) fn ok(&mut self) {
        self.raw(b"+OK\r\n");
    }

    pub(crate) fn status(&mut self, text: impl AsRef<[u8]>) {
        if self.admits_more() {
            self.text_line(b'+', text.as_ref());
        }
    }

    /// `text` starts with the error's code, such as `ERR`.
    pub(crate) fn error(&mut self, text: impl AsRef<[u8]>) {
        self.text_line(b'-', text.as_ref());
    }

    fn text_line(&mut self, kind: u8, text: &[u8]) {
        self.tail.push(kind);
        self.tail.extend(one_line(text));
        self.raw(b"\r\n");
    }

    #[inline]
    pub(crate) fn integer(&mut self, number: i64) {
        match usize::try_from(number) {
            Ok(count) => self.count(count),
            Err(_) => push_line(&mut self.tail, b':', itoa::Buffer::new().format(number).as_bytes()),
        }
    }

    #[inline(always)]
    fn header(&mut self, kind: u8, count: usize) {
        if self.admits_more() {
            push_header(&mut self.tail, kind, count);
        }
    }

    /// An integer.
    #[inline]
    pub(crate) fn count(&mut self, count: usize) {
        self.header(b':', count);
    }

    /// The integer 1 or 0.
    #[inline]
    pub(crate) fn flag(&mut self, yes: bool) {
        self.count(yes.into());
    }

    #[inline]
    pub(crate) fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        if !self.admits_more() {
            return;
        }
        if bytes.len() >= APART_FROM_BYTES {
            return self.set_apart(bytes);
        }
        push_header(&mut self.tail, b'$', bytes.len());
        self.raw(bytes);
        self.raw(b"\r\n");
    }

    /// In the tail, a long string would be copied again each time that grew.
    #[cold]
    fn set_apart(&mut self, bytes: &[u8]) {
        self.share(bytes.len(), &Arc::new(Object::Bytes(bytes.to_vec())));
    }

    #[inline]
    pub(crate) fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// A string whose bytes `object` may hold, in which case a large one is not copied.
    #[inline(always)]
    pub(crate) fn stored_string(&mut self, bytes: &[u8], object: Option<&Arc<Object>>) {
        match object.filter(|_| bytes.len() >= SHARE_FROM_BYTES && self.admits_more()) {
            Some(object) => self.share(bytes.len(), object),
            None => self.bulk(bytes),
        }
    }

    fn share(&mut self, len: usize, object: &Arc<Object>) {
        push_header(&mut self.tail, b'$', len);
        self.raw_shared(len, object);
        self.raw(b"\r\n");
    }

    #[inline]
    pub(crate) fn double(&mut self, number: f64) {
        let start = self.tail.len();
        if self.is_resp3() {
            self.tail.push(b',');
            push_f64(&mut self.tail, number);
        } else {
            // The length goes first, and is most often one digit.
            self.raw(b"$0\r\n");
            push_f64(&mut self.tail, number);
            match self.tail.len() - start - 4 {
                len @ ..10 => self.tail[start + 1] += len as u8,
                len => drop(self.tail.splice(start + 1..start + 2, itoa::Buffer::new().format(len).bytes())),
            }
        }
        self.raw(b"\r\n");
    }

    #[cfg(feature = "server")]
    pub(crate) fn boolean(&mut self, yes: bool) {
        if self.is_resp3() { self.raw(if yes { b"#t\r\n" } else { b"#f\r\n" }) } else { self.flag(yes) }
    }

    #[cfg(feature = "server")]
    pub(crate) fn big_number(&mut self, digits: &[u8]) {
        if self.is_resp3() {
            return self.text_line(b'(', digits);
        }
        self.bulk(one_line(digits).collect::<Vec<_>>());
    }

    /// Text for people, such as INFO's.
    pub(crate) fn verbatim(&mut self, text: impl AsRef<[u8]>) {
        self.verbatim_as(*b"txt", text);
    }

    pub(crate) fn verbatim_as(&mut self, format: [u8; 3], text: impl AsRef<[u8]>) {
        if !self.is_resp3() {
            return self.bulk(text);
        }
        push_header(&mut self.tail, b'=', text.as_ref().len() + 4);
        [&format[..], b":", text.as_ref(), b"\r\n"].iter().for_each(|part| self.raw(part));
    }

    #[inline]
    pub(crate) fn null(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub(crate) fn null_array(&mut self) {
        self.raw(if self.is_resp3() { b"_\r\n" } else { b"*-1\r\n" });
    }

    #[inline]
    pub(crate) fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    pub(crate) fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.header(b'%', pairs) } else { self.array(pairs * 2) }
    }

    pub(crate) fn set(&mut self, len: usize) {
        let kind = if self.is_resp3() { b'~' } else { b'*' };
        self.header(kind, len);
    }

    pub(crate) fn push(&mut self, len: usize) {
        let kind = if self.is_resp3() { b'>' } else { b'*' };
        self.header(kind, len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_work_across_shared_strings() {
        let large = Arc::new(Object::Bytes(vec![b'x'; SHARE_FROM_BYTES]));
        let write = |shared: bool| {
            let mut reply = Reply::default();
            let string =
                |reply: &mut Reply| reply.stored_string(large.bytes().unwrap(), shared.then_some(&large));
            reply.ok();
            let start = reply.mark();
            string(&mut reply);
            reply.double(0.1 + 0.2);
            let kept = reply.mark();
            string(&mut reply);
            reply.rewind(kept);
            reply.insert(start, |reply| reply.array(2));
            assert_eq!(reply.len(), reply.bytes().len());
            reply.bytes().to_vec()
        };
        assert_eq!(write(true), write(false));
        assert!(write(true).starts_with(b"+OK\r\n*2\r\n$8192\r\nx"));
        assert!(write(true).ends_with(b"x\r\n$19\r\n0.30000000000000004\r\n"));
    }
}

//! From a command's reply to a Rust value.

use crate::resp::Response;
use crate::text::{parse_f64, parse_i64};

/// The shape of each command's reply is fixed, so a mismatch is a bug, and panics.
pub(super) trait Answer: Sized {
    fn from_response(response: Response) -> Self;

    /// From one entry of a map.
    fn from_pair(first: Response, second: Response) -> Self {
        Self::from_response(Response::Array(vec![first, second]))
    }
}

fn unexpected(response: &Response) -> ! {
    panic!("a command gave a reply of the wrong shape: {response:?}")
}

impl Answer for Response {
    fn from_response(response: Response) -> Self {
        response
    }
}

impl Answer for () {
    fn from_response(_: Response) {}
}

impl Answer for i64 {
    fn from_response(response: Response) -> Self {
        match &response {
            Response::Integer(number) => *number,
            Response::Bytes(text) => parse_i64(text).unwrap_or_else(|| unexpected(&response)),
            other => unexpected(other),
        }
    }
}

impl Answer for f64 {
    fn from_response(response: Response) -> Self {
        match &response {
            Response::Double(number) => *number,
            Response::Bytes(text) => parse_f64(text).unwrap_or_else(|| unexpected(&response)),
            other => unexpected(other),
        }
    }
}

impl Answer for usize {
    fn from_response(response: Response) -> Self {
        i64::from_response(response) as usize
    }
}

impl Answer for bool {
    fn from_response(response: Response) -> Self {
        i64::from_response(response) > 0
    }
}

impl Answer for Vec<u8> {
    fn from_response(response: Response) -> Self {
        if let Response::Bytes(bytes) = response { bytes } else { unexpected(&response) }
    }
}

impl<T: Answer> Answer for Option<T> {
    fn from_response(response: Response) -> Self {
        (response != Response::Null).then(|| T::from_response(response))
    }
}

impl<T: Answer> Answer for Vec<T> {
    fn from_response(response: Response) -> Self {
        match response {
            Response::Null => Vec::new(),
            Response::Array(items) => items.into_iter().map(T::from_response).collect(),
            Response::Map(pairs) => {
                pairs.into_iter().map(|(name, value)| T::from_pair(name, value)).collect()
            }
            other => unexpected(&other),
        }
    }
}

impl<T: Answer, const N: usize> Answer for [T; N] {
    fn from_response(response: Response) -> Self {
        let items = <[Response; N]>::try_from(Vec::<Response>::from_response(response));
        items.unwrap_or_else(|items| unexpected(&Response::Array(items))).map(T::from_response)
    }
}

impl<A: Answer, B: Answer> Answer for (A, B) {
    fn from_response(response: Response) -> Self {
        let [first, second] = <[Response; 2]>::from_response(response);
        Self::from_pair(first, second)
    }

    fn from_pair(first: Response, second: Response) -> Self {
        (A::from_response(first), B::from_response(second))
    }
}

//! Socket calls that no library has in a safe form.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

fn checked(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

/// Appends up to `most` bytes to `bytes`, which must have room for them, and reads any more into `beyond`.
pub(crate) fn read_appending(
    socket: BorrowedFd,
    bytes: &mut Vec<u8>,
    most: usize,
    beyond: &mut [u8],
) -> io::Result<usize> {
    let parts = [
        libc::iovec { iov_base: bytes.spare_capacity_mut()[..most].as_mut_ptr().cast(), iov_len: most },
        libc::iovec { iov_base: beyond.as_mut_ptr().cast(), iov_len: beyond.len() },
    ];
    // SAFETY: both parts are memory that is borrowed exclusively for this call, of the lengths given.
    let count = unsafe { libc::readv(socket.as_raw_fd(), parts.as_ptr(), 2) };
    let count = checked(count)?;
    // SAFETY: readv fills its parts in order, so it has written this much of the spare capacity.
    unsafe { bytes.set_len(bytes.len() + count.min(most)) };
    Ok(count)
}

/// Has the socket count as readable only once it holds `bytes`, or has ended or is full.
pub(crate) fn wake_from(socket: BorrowedFd, bytes: libc::c_int) -> io::Result<()> {
    let (value, len) = ((&raw const bytes).cast(), size_of_val(&bytes) as libc::socklen_t);
    // SAFETY: the option is an integer, which outlives the call.
    let result =
        unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, len) };
    checked(result as isize).map(drop)
}

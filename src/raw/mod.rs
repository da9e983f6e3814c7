//! The only unsafe code: pages from the operating system, processor instructions, socket calls and Lua's
//! stack.
//!
//! Entries and buckets are plain bytes on a [`Page`], so everything above this module is safe Rust.
#![allow(unsafe_code)]

mod cpu;
#[cfg(feature = "server")]
pub(crate) mod lua;
mod mapping;
mod pages;
#[cfg(feature = "server")]
mod sockets;
#[cfg(feature = "server")]
mod usage;

pub(crate) use cpu::{
    Lines, matching_bytes, prefetch, prefetch_address, prefetch_bytes, prefetch_whole, same_bytes,
    with_wide_vectors,
};
pub(crate) use mapping::prefer_huge_pages;
#[cfg(feature = "server")]
pub(crate) use mapping::split_huge_pages;
pub(crate) use pages::{PAGE_BYTES, Page, idle_page_bytes, release_idle_pages};
#[cfg(feature = "server")]
pub(crate) use sockets::{read_appending, wake_from};
#[cfg(feature = "server")]
pub(crate) use usage::cpu_times;

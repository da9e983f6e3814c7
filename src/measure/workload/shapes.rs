//! The shapes of five production caches.
//!
//! The statistics are those of Twitter's cache clusters in March 2020, from twitter/cache-trace (CC BY 4.0;
//! Yang, Yue and Rashmi, "A large scale analysis of hundreds of in-memory cache clusters at Twitter", OSDI
//! 2020).

use super::Workload;
use super::plan::Operation::{self, Add, Delete, Get, Modify, Replace, Set};

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;

pub(super) struct Shape {
    pub cluster: u8,
    pub key_bytes: u16,
    pub value_bytes: u32,
    /// With their shares.
    pub operations: &'static [(Operation, f64)],
    /// In seconds, with their shares.
    pub ttls: &'static [(f64, f64)],
    pub zipf_exponent: f64,
    /// The speed at which its short TTLs last a second or two.
    pub speed: f64,
}

pub(super) fn of(workload: Workload) -> Option<Shape> {
    Some(match workload {
        Workload::Storm | Workload::Sparse | Workload::Churn | Workload::Skewed => return None,
        Workload::Cluster4 => Shape {
            cluster: 4,
            key_bytes: 67,
            value_bytes: 2439,
            operations: &[(Get, 0.93), (Set, 0.07)],
            ttls: &[
                (60.0, 0.39),
                (300.0, 0.24),
                (HOUR, 0.13),
                (600.0, 0.12),
                (4.0 * HOUR, 0.09),
                (DAY, 0.03),
            ],
            zipf_exponent: 1.10,
            speed: 60.0,
        },
        Workload::Cluster11 => Shape {
            cluster: 11,
            key_bytes: 24,
            value_bytes: 170,
            operations: &[(Get, 0.97), (Add, 0.02), (Replace, 0.01)],
            ttls: &[(5.0 * DAY, 0.97), (20.0, 0.03)],
            zipf_exponent: 1.49,
            speed: 10.0,
        },
        Workload::Cluster15 => Shape {
            cluster: 15,
            key_bytes: 18,
            value_bytes: 102,
            operations: &[(Set, 1.0)],
            ttls: &[(30.0, 1.0)],
            zipf_exponent: 0.02,
            speed: 15.0,
        },
        Workload::Cluster23 => Shape {
            cluster: 23,
            key_bytes: 35,
            value_bytes: 224,
            operations: &[(Get, 0.36), (Set, 0.31), (Modify, 0.30), (Delete, 0.02)],
            ttls: &[(120.0, 0.93), (2700.0, 0.05), (5.0, 0.03)],
            zipf_exponent: 0.27,
            speed: 60.0,
        },
        Workload::Cluster52 => Shape {
            cluster: 52,
            key_bytes: 20,
            value_bytes: 273,
            operations: &[(Get, 0.93), (Add, 0.04), (Replace, 0.02)],
            ttls: &[(DAY, 0.65), (14.0 * DAY, 0.27), (12.0 * HOUR, 0.07)],
            zipf_exponent: 1.21,
            speed: 12.0 * HOUR,
        },
    })
}

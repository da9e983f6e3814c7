//! The standard tests of `valkey-benchmark`, so that no figure rests on our client alone.
//!
//! Its tests build on each other's data, so every server gets the same number of requests.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::catalogue::Family;
use crate::figure::{Figure, Target};
use crate::server::{Rig, Server, peers_folder};

/// In a pipelined test of a cheap command, for each millisecond that a run is meant to cost.
const REQUESTS_PER_MS: u64 = 5000;

struct Test {
    name: &'static str,
    /// The tool's own LRANGE tests first fill the list, which would be counted. These are given as commands.
    command: &'static str,
    /// The range of its random numbers, or else the number of keys.
    range: Option<u64>,
    /// How many times fewer requests it gets.
    weight: u64,
    pipelined: bool,
}

const fn test(name: &'static str) -> Test {
    Test { name, command: "", range: None, weight: 1, pipelined: true }
}

/// Few enough that most requests find their counter or field.
const FEW: Option<u64> = Some(100_000);
/// So many that nearly every member is new, and the pops that follow find one.
const MANY: Option<u64> = Some(1_000_000_000);

const TESTS: &[Test] = &[
    test("PING_INLINE"),
    test("PING_MBULK"),
    test("GET"),
    Test { weight: 20, pipelined: false, ..test("GET") },
    test("SET"),
    Test { weight: 20, pipelined: false, ..test("SET") },
    Test { weight: 5, ..test("MSET") },
    Test { range: FEW, ..test("INCR") },
    test("LPUSH"),
    test("RPUSH"),
    Test { command: "LRANGE mylist 0 99", weight: 8, ..test("LRANGE_100") },
    Test { command: "LRANGE mylist 0 599", weight: 40, ..test("LRANGE_600") },
    test("LPOP"),
    test("RPOP"),
    Test { range: MANY, ..test("SADD") },
    test("SPOP"),
    Test { range: FEW, ..test("HSET") },
    Test { range: MANY, weight: 2, ..test("ZADD") },
    Test { weight: 2, ..test("ZPOPMIN") },
    test("XADD"),
];

/// Runs the tool, and returns the requests a second that it reports. An error reply ends it with a failure.
fn drive(rig: &Rig, server: &Server, test: &Test, requests: u64) -> Result<f64> {
    let options = rig.options;
    let mut tool = Command::new(peers_folder()?.join("valkey/bin/valkey-benchmark"));
    tool.args(["--csv", "-h", &server.address.ip().to_string(), "-t", &test.name.to_lowercase()]);
    for (flag, number) in [
        ("-p", server.address.port().into()),
        ("-n", requests),
        ("-c", options.connections.into()),
        ("-P", if test.pipelined { options.depth().into() } else { 1 }),
        ("-d", options.value_bytes.into()),
        ("-r", test.range.unwrap_or(options.keys)),
    ] {
        tool.args([flag, &number.to_string()]);
    }
    let output =
        tool.args(test.command.split_whitespace()).output().context("cannot run valkey-benchmark")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    let row =
        csv::Reader::from_reader(output.stdout.as_slice()).into_records().next().context("no result")??;
    Ok(row.get(1).context("no rate")?.parse()?)
}

pub fn standard_tests(rig: &Rig) -> Result<Vec<Figure>> {
    // The tool's keys are named as ours are, so its GETs find them.
    let server = rig.start_holding(Family::named("string"), rig.strings())?;
    let (mut by_cpu, mut by_clock) = (Vec::new(), Vec::new());
    for test in TESTS.iter().filter(|test| rig.options.wants(test.name)) {
        let requests = rig.options.cpu_ms * REQUESTS_PER_MS / test.weight;
        let before = server.process.cpu()?;
        let per_second = drive(rig, &server, test, requests).context(test.name)?;
        let cpu = server.process.cpu()?.saturating_sub(before);
        let (manner, target) =
            if test.pipelined { ("", Target::Floor) } else { (", no pipeline", Target::Level) };
        let name = format!("{}{manner}", test.name);
        by_clock.push(Figure::gain(format!("{name} (thousands a second)"), per_second / 1e3, Target::None));
        by_cpu.push(Figure::gain(name, requests as f64 / 1e3 / cpu.as_secs_f64(), target));
    }
    by_cpu.append(&mut by_clock);
    Ok(by_cpu)
}

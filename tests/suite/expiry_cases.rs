//! Replays `expiry_cases.json`: situations in which other servers were reported to get expiry wrong.
//!
//! The server's clock stands still between the steps that move it, so a busy machine changes no result.

use std::thread;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::Value;

use crate::support::{Client, PATIENCE, Reply, Server, unix_ms};

/// The clock moves this far for a step that only waits, as for an `expired` event.
const WAIT_MS: i64 = 200;
/// These count what the sweepers have yet to remove, so they are asked until the sweepers have had a turn.
const COUNTS: [&str; 2] = ["DBSIZE", "HLEN"];

#[derive(Deserialize)]
struct Case {
    name: String,
    kind: String,
    steps: Vec<Step>,
}

/// A step sleeps, or sends, or checks the next reply, or sends and checks.
type Step = serde_json::Map<String, Value>;

/// `want` is a literal reply, `{"error": prefix}`, `{"between": [low, high]}` or `{"set": [items]}`.
fn matches(got: &Reply, want: &Value) -> bool {
    match (got, want) {
        (_, Value::Null) => got.is_nil(),
        (Reply::Int(got), Value::Number(want)) => want.as_i64() == Some(*got),
        (_, Value::String(want)) => got.as_bytes() == Some(want.as_bytes()),
        (Reply::Array(got), Value::Array(want)) => {
            got.len() == want.len() && got.iter().zip(want).all(|(got, want)| matches(got, want))
        }
        (Reply::Error(got), _) => want["error"].as_str().is_some_and(|prefix| got.starts_with(prefix)),
        (Reply::Int(got), _) => {
            <(i64, i64)>::deserialize(&want["between"]).is_ok_and(|(low, high)| (low..=high).contains(got))
        }
        (Reply::Array(got), _) => want["set"].as_array().is_some_and(|want| {
            got.len() == want.len() && want.iter().all(|want| got.iter().any(|got| matches(got, want)))
        }),
        _ => false,
    }
}

/// Replaces `{now_ms+N}` and `{now_s-N}`, which count from the start of the case.
fn expand(arg: &Value, start_ms: i64) -> String {
    let arg = arg.as_str().unwrap();
    let offset = |prefix| arg.strip_prefix(prefix)?.strip_suffix('}')?.parse::<i64>().ok();
    let time = offset("{now_ms").map(|ms| start_ms + ms).or(offset("{now_s").map(|s| start_ms / 1000 + s));
    time.map_or_else(|| arg.to_owned(), |time| time.to_string())
}

/// Returns the wrong reply, if there is one.
fn take_step(client: &mut Client, step: &Step, start_ms: i64) -> Option<String> {
    let args = step.get("send").and_then(Value::as_array);
    let args: Vec<_> = args.into_iter().flatten().map(|arg| expand(arg, start_ms)).collect();
    let (is_count, started) = (args.first().is_some_and(|name| COUNTS.contains(&&**name)), Instant::now());
    loop {
        if !args.is_empty() {
            client.try_send(&args).unwrap();
        }
        let want = step.get("want")?;
        match client.try_read() {
            Ok(got) if matches(&got, want) => return None,
            Ok(_) if is_count && started.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(5)),
            got => return Some(format!("{} got {got:?}", Value::from(step.clone()))),
        }
    }
}

fn replay(server: &Server, case: &Case) -> Result<(), String> {
    let (mut control, mut clients) = (server.client(), [server.client(), server.client()]);
    control.ok("CONFIG SET notify-keyspace-events ''");
    control.ok("FLUSHALL");
    let start_ms = unix_ms();
    let mut now_ms = start_ms;
    control.ok(&format!("DEBUG STOP-CLOCK {now_ms}"));
    for (index, step) in case.steps.iter().enumerate() {
        if !step.contains_key("send") {
            now_ms += step.get("sleep_ms").map_or(WAIT_MS, |ms| ms.as_i64().unwrap());
            control.ok(&format!("DEBUG STOP-CLOCK {now_ms}"));
        }
        if let Some(ms) = step.get("sleep_ms") {
            // Only so that a sweeper has the chance to do wrong.
            thread::sleep(Duration::from_millis(ms.as_u64().unwrap()));
        } else if let Some(wrong) =
            take_step(&mut clients[step["conn"].as_u64().unwrap() as usize], step, start_ms)
        {
            return Err(format!("{}, step {}: {wrong}", case.name, index + 1));
        } else if !step.contains_key("want") {
            control.await_info("blocked_clients", 1);
        }
    }
    Ok(())
}

fn start() -> Server {
    Server::with(&["--enable-debug-command", "yes"])
}

fn assert_cases_pass(server: &Server, is_chosen: impl Fn(&str) -> bool) {
    let mut cases: Vec<Case> = serde_json::from_str(include_str!("expiry_cases.json")).unwrap();
    cases.retain(|case| is_chosen(&case.kind));
    assert!(!cases.is_empty());
    let failures: Vec<_> = cases.iter().filter_map(|case| replay(server, case).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_case_passes() {
    assert_cases_pass(&start(), |_| true);
}

#[test]
fn dead_keys_are_never_seen_with_the_sweeper_off() {
    let server = start();
    server.client().ok("DEBUG SET-ACTIVE-EXPIRE 0");
    assert_cases_pass(&server, |kind| kind == "dead-key");
}

//! A delayed-job worker on the expiry feed, which is killed in the middle of a job and resumes.
//!
//! `cargo run --example delayed_jobs`

use std::error::Error;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use ebbtide::{AppendFsync, Db, ExpiryFeed, Keyspace, Storage};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const JOBS: u32 = 5;

fn open(folder: &Path) -> Outcome<Db> {
    let feed = ExpiryFeed::new("due").matching("job:*");
    let storage = Storage::log(folder).fsync(AppendFsync::Always);
    Ok(Keyspace::builder().expiry_feed(feed).storage(storage).build()?.db(0)?)
}

/// A job is a key whose time to live is its delay. It falls due even if no process is running then.
fn schedule(db: &Db) -> Outcome {
    for number in 1..=JOBS {
        let delay = Duration::from_millis(100) * number;
        db.set_with_ttl(format!("job:{number}"), format!("send reminder {number}"), delay)?;
    }
    Ok(())
}

/// Works until no job has come for a second. What it had left unacknowledged comes first.
fn work(db: &Db) -> Outcome {
    let mut worker = db.feed_consumer("workers", "first")?;
    while let Some(job) = worker.read(1, Duration::from_secs(1))?.pop() {
        println!("started {}", job.key.escape_ascii());
        thread::sleep(Duration::from_millis(100));
        println!("done {}: {}", job.key.escape_ascii(), job.value.escape_ascii());
        // Only now, so that a job which is cut short is delivered again.
        worker.acknowledge([&job])?;
    }
    Ok(())
}

/// Runs the worker as a process of its own, and kills it as it starts the third job.
fn work_until_killed(folder: &Path) -> Outcome {
    let mut worker = Command::new(env::current_exe()?).arg(folder).stdout(Stdio::piped()).spawn()?;
    for line in BufReader::new(worker.stdout.take().ok_or("no pipe")?).lines() {
        let line = line?;
        println!("{line}");
        if line == "started job:3" {
            worker.kill()?;
        }
    }
    println!("the worker ended with {}", worker.wait()?);
    Ok(())
}

fn main() -> Outcome {
    if let Some(folder) = env::args_os().nth(1) {
        return work(&open(folder.as_ref())?);
    }
    let folder = tempfile::tempdir()?;
    schedule(&open(folder.path())?)?;
    work_until_killed(folder.path())?;

    let db = open(folder.path())?;
    work(&db)?;
    assert_eq!(db.keyspace().stats()?.feed.len, 0, "every job has been acknowledged");
    Ok(())
}

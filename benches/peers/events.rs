//! How late a subscriber or a consumer of the feed learns of each expiry.

use std::time::Duration;

use anyhow::{Context, Result};
use ebbtide::measure::client::{Batch, Reply};
use ebbtide::measure::timing::{Durations, unix_time};

use crate::expiry::{DEADLINE, Storm, Trickle};
use crate::figure::{Figure, Target};
use crate::server::{Program, Rig, Server};

const TARGET_MS: f64 = 5.0;
const FEED: &str = "--expired-feed feed";

/// Notes that the key called `name` has just been reported. An early report is a failure.
fn record(lags: &mut Durations, trickle: &Trickle, name: &Reply) -> Result<()> {
    let (_, number) = str::from_utf8(name.text())?.split_once(':').context("an unknown key expired")?;
    lags.record(unix_time().checked_sub(trickle.deadline(number.parse()?)).context("a key expired early")?);
    Ok(())
}

fn listen(server: &Server, event: &str, start: impl FnOnce() -> Result<Trickle>) -> Result<Durations> {
    let mut subscriber = server.connect()?;
    subscriber.call(&["SUBSCRIBE", &format!("__keyevent@0__:{event}")])?;
    let (trickle, mut lags) = (start()?, Durations::default());
    while trickle.goes_on(&lags) {
        if subscriber.readable_within(Duration::from_millis(50))?
            && let [_, _, name] = subscriber.reply()?.items()
        {
            record(&mut lags, &trickle, name)?;
        }
    }
    Ok(lags)
}

pub fn notifications(rig: &Rig) -> Result<Vec<Figure>> {
    let server = rig.start_loaded("--notify-keyspace-events Exh")?;
    let keys = listen(&server, "expired", || Trickle::of_strings(rig, &server))?;
    let hash = "hash:###########";
    let hashes = format!("HSET {hash} lasting 1 brief 2; HPEXPIREAT {hash} {DEADLINE} FIELDS 1 brief");
    let fields = listen(&server, "hexpired", || Trickle::start(&server, &hashes))?;
    let figures =
        [Trickle::figures("keys", keys, TARGET_MS), Trickle::figures("hash fields", fields, TARGET_MS)];
    Ok(figures.into_iter().flatten().collect())
}

/// Reads and acknowledges the feed as a worker would.
fn consume(rig: &Rig, server: &Server) -> Result<Durations> {
    let (mut consumer, mut batch) = (server.connect()?, Batch::default());
    consumer.call(&["XGROUP", "CREATE", "feed", "workers", "$", "MKSTREAM"])?;
    let (trickle, mut lags) = (Trickle::of_strings(rig, server)?, Durations::default());
    let read = ["XREADGROUP", "GROUP", "workers", "one", "BLOCK", "50", "STREAMS", "feed", ">"];
    while trickle.goes_on(&lags) {
        let reply = consumer.call(&read)?;
        let Some([_, entries]) = reply.items().first().map(Reply::items) else { continue };
        let mut acknowledge: Vec<&[u8]> = vec![b"XACK", b"feed", b"workers"];
        for entry in entries.items() {
            let [id, fields] = entry.items() else { continue };
            let name = fields.items().chunks_exact(2).find(|pair| pair[0].text() == b"key");
            record(&mut lags, &trickle, &name.context("a feed entry names no key")?[1])?;
            acknowledge.push(id.text());
        }
        batch.command(&acknowledge);
        consumer.send(&mut batch)?;
    }
    Ok(lags)
}

pub fn feed(rig: &Rig) -> Result<Vec<Figure>> {
    let has_feed = rig.program == Program::Ebbtide;
    let storm = Storm::raise(rig, &rig.start(if has_feed { FEED } else { "" })?, 100, 99)?;
    let target = Target::TimesPeer(1.0, Program::Valkey);
    let mut figures = vec![storm.reclaim_figure("storm: time to reclaim 99% (s)", target)];
    if has_feed {
        figures.extend(Trickle::figures(
            "blocked consumer",
            consume(rig, &rig.start_loaded(FEED)?)?,
            TARGET_MS,
        ));
    }
    Ok(figures)
}

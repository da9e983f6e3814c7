//! Messages published in pipelines, or raised by writes, which every subscriber reads.

use anyhow::{Result, ensure};
use ebbtide::measure::client::Connection;
use ebbtide::measure::load::{Template, pipeline};

use crate::figure::{Figure, Target};
use crate::server::Rig;

const CHANNEL: &[&str] = &["SUBSCRIBE", "news:sport"];
const PATTERN: &[&str] = &["PSUBSCRIBE", "news:*"];

const EVENTS: &[&str] = &["SUBSCRIBE", "__keyevent@0__:set"];
const KEYS: &[&str] = &["PSUBSCRIBE", "__keyspace@0__:key:*"];

/// The server's settings, and a request that sends one message once its value is added.
type Source = (&'static str, &'static str);
const PUBLISH: Source = ("", "PUBLISH news:sport");
const SET: Source = ("--notify-keyspace-events KEA", "SET key:####");

const AUDIENCES: &[(&str, Source, u16, &[&str])] = &[
    ("PUBLISH unheard", PUBLISH, 0, CHANNEL),
    ("PUBLISH to 1 subscriber", PUBLISH, 1, CHANNEL),
    ("PUBLISH to 50 subscribers", PUBLISH, 50, CHANNEL),
    ("PUBLISH to 1 pattern subscriber", PUBLISH, 1, PATTERN),
    ("PUBLISH to 50 pattern subscribers", PUBLISH, 50, PATTERN),
    ("SET notifying nobody", SET, 0, EVENTS),
    ("SET notifying 1 subscriber", SET, 1, EVENTS),
    ("SET notifying 1 pattern subscriber", SET, 1, KEYS),
];

fn rate(rig: &Rig, (settings, request): Source, audience: u16, subscribe: &[&str]) -> Result<f64> {
    let server = rig.start(settings)?;
    let (mut publishers, mut subscribers) =
        (server.connections(rig.options.connections)?, server.connections(audience)?);
    subscribers.iter_mut().try_for_each(|subscriber| subscriber.call(subscribe).map(drop))?;
    let publish = Template::new(&format!("{request} {}", rig.value()));
    let depth = usize::from(rig.options.depth());
    let messages = (publishers.len() * depth) as u64;
    rig.rate_of_steps(&server, || {
        let unheard =
            pipeline(&mut publishers, depth, 0..messages, |batch, key| publish.fill(batch, |_| key))?;
        ensure!(audience == 0 || unheard == 0, "{unheard} messages reached nobody");
        let receive =
            |subscriber: &mut Connection| (0..messages).try_for_each(|_| subscriber.skip().map(drop));
        subscribers.iter_mut().try_for_each(receive)?;
        Ok(messages)
    })
}

pub fn each_audience(rig: &Rig) -> Result<Vec<Figure>> {
    let wanted = AUDIENCES.iter().filter(|(name, ..)| rig.options.wants(name));
    let figures = wanted.map(|&(name, source, audience, subscribe)| {
        Ok(Figure::gain(name, rate(rig, source, audience, subscribe)?, Target::Floor))
    });
    figures.collect()
}

//! Messages published in pipelines, which every subscriber reads.

use anyhow::{Result, ensure};
use ebbtide::measure::client::Connection;
use ebbtide::measure::load::{Template, pipeline};

use crate::figure::{Figure, Target};
use crate::server::Rig;

const CHANNEL: &[&str] = &["SUBSCRIBE", "news:sport"];
const PATTERN: &[&str] = &["PSUBSCRIBE", "news:*"];

const AUDIENCES: &[(&str, u16, &[&str])] = &[
    ("PUBLISH unheard", 0, CHANNEL),
    ("PUBLISH to 1 subscriber", 1, CHANNEL),
    ("PUBLISH to 50 subscribers", 50, CHANNEL),
    ("PUBLISH to 1 pattern subscriber", 1, PATTERN),
    ("PUBLISH to 50 pattern subscribers", 50, PATTERN),
];

fn rate(rig: &Rig, audience: u16, subscribe: &[&str]) -> Result<f64> {
    let server = rig.start("")?;
    let (mut publishers, mut subscribers) =
        (server.connections(rig.options.connections)?, server.connections(audience)?);
    subscribers.iter_mut().try_for_each(|subscriber| subscriber.call(subscribe).map(drop))?;
    let publish = Template::new(&format!("PUBLISH {} {}", CHANNEL[1], rig.value()));
    let depth = usize::from(rig.options.depth());
    let messages = (publishers.len() * depth) as u64;
    rig.rate_of_steps(&server, || {
        let unheard = pipeline(&mut publishers, depth, 0..messages, |batch, _| publish.fill(batch, |_| 0))?;
        ensure!(audience == 0 || unheard == 0, "{unheard} messages reached nobody");
        let receive =
            |subscriber: &mut Connection| (0..messages).try_for_each(|_| subscriber.skip().map(drop));
        subscribers.iter_mut().try_for_each(receive)?;
        Ok(messages)
    })
}

pub fn each_audience(rig: &Rig) -> Result<Vec<Figure>> {
    let wanted = AUDIENCES.iter().filter(|(name, ..)| rig.options.wants(name));
    let figures = wanted.map(|&(name, audience, subscribe)| {
        Ok(Figure::gain(name, rate(rig, audience, subscribe)?, Target::Floor))
    });
    figures.collect()
}

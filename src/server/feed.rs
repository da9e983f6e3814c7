//! Keeping the keyspace's expiry feed in step with the settings.

use super::dispatch::Request;
use super::info::Report;
use super::state::Server;
use crate::command::{Outcome, Refusal};
use crate::config::{Config, SetError};
use crate::keyspace::{Claim, ExpiryFeed};
use crate::value::Kind;

pub(super) fn settings(config: &Config) -> Option<ExpiryFeed> {
    let feed = ExpiryFeed::new(config.expired_feed.as_ref()?).matching(&config.expired_feed_match);
    Some(feed.max_len(config.expired_feed_maxlen.try_into().unwrap_or(usize::MAX)))
}

/// Refuses to move the feed to a key that is in other use, which is most likely a slip. It may park the
/// request.
pub(super) fn check_new_key(request: &mut Request, new: &Config) -> Outcome {
    let old = request.config();
    let Some(key) = new.expired_feed.as_ref().filter(|_| new.expired_feed != old.expired_feed) else {
        return Ok(());
    };
    request.in_transaction(&Claim::exclusive(), |_, txn| {
        let (key, databases) = (txn.engine().key(key), txn.engine().databases());
        let taken =
            (0..databases).find(|&db| txn.peek(db, key).is_some_and(|entry| entry.kind() != Kind::Stream));
        txn.end_command(0, &[]);
        taken.map_or(Ok(()), |db| {
            let reason = format!("that key holds something other than a stream in database {db}");
            Err(Refusal::err(SetError::Refused { name: "expired-feed".into(), reason }))
        })
    })
}

/// Comes after the settings have changed. It may park the request.
pub(super) fn follow_settings(request: &mut Request) -> Outcome {
    let server = request.server();
    if server.engine.feed.route().as_ref().map(|route| &route.settings) == settings(&server.config()).as_ref()
    {
        return Ok(());
    }
    request.in_transaction(&Claim::exclusive(), |_, txn| {
        txn.set_feed(settings(&server.config()), crate::rdb::dump);
        Ok(())
    })
}

pub(super) fn report(server: &Server, report: &mut Report) {
    let feed = &report.stats(server).feed;
    report.field("expired_feed_enabled", u8::from(server.engine.feed.route().is_some()));
    report.field("expired_feed_length", feed.len);
    report.field("expired_feed_oldest_unacked_ms", feed.oldest_unacknowledged.as_millis());
    report.counter("expired_feed_appended", feed.fed);
    report.counter("expired_feed_dropped", feed.dropped);
    report.counter("expired_feed_displaced", feed.displaced);
}

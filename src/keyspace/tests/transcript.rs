//! A journal for tests, which keeps each effect as a line of words.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::keyspace::{Effects, Engine, Journal, Modes, Stamp};

#[derive(Default)]
pub(crate) struct Transcript(Mutex<Vec<String>>);

impl Transcript {
    /// Starts recording the engine's effects.
    pub(crate) fn of(engine: &Engine) -> Arc<Transcript> {
        let transcript = Arc::<Transcript>::default();
        engine.set_journal(transcript.clone());
        engine.switch(Modes::JOURNALED, true);
        transcript
    }

    /// The effects since the last call.
    pub(crate) fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Journal for Transcript {
    fn encode(&self, out: &mut Vec<u8>, args: &[&[u8]]) {
        out.extend(args.join(&b' '));
    }

    fn commit(&self, effects: &Effects, _: Option<Stamp>) -> Stamp {
        self.0.lock().extend(effects.commands().map(|(_, line)| String::from_utf8_lossy(line).into()));
        0
    }
}

//! An engine's background threads, which end when this is dropped.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::Engine;
use super::expiry::coordinator;

type Role = fn(&Engine);

pub(crate) struct Threads {
    engine: Arc<Engine>,
    /// Each with the way to stop it, in the order of stopping: the coordinator feeds the other two.
    running: Vec<(JoinHandle<()>, Role)>,
}

impl Threads {
    pub(crate) fn start(engine: &Arc<Engine>) -> io::Result<Threads> {
        let mut threads = Threads { engine: Arc::clone(engine), running: Vec::new() };
        threads.spawn("ebbtide-expire", coordinator::run, |engine| engine.schedule.stop())?;
        if engine.listener.is_some() {
            let run: Role = |engine| engine.listener.iter().for_each(|listener| listener.run());
            threads.spawn("ebbtide-listen", run, |engine| {
                engine.listener.iter().for_each(|listener| listener.stop())
            })?;
        }
        threads.spawn("ebbtide-free", |engine| engine.reclaimer.run(), |engine| engine.reclaimer.stop())?;
        Ok(threads)
    }

    fn spawn(&mut self, name: &str, run: Role, stop: Role) -> io::Result<()> {
        let engine = Arc::clone(&self.engine);
        self.running.push((thread::Builder::new().name(name.into()).spawn(move || run(&engine))?, stop));
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        for (thread, stop) in self.running.drain(..) {
            stop(&self.engine);
            // The listener may be the one to drop the last handle.
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

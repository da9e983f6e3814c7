//! Follows a plan as it is played and knows how many keys are alive, whatever the store has done about the
//! rest.

use std::collections::BTreeMap;
use std::time::Duration;

use super::workload::{Action, Plan, Request};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Tally {
    pub keys: u64,
    pub bytes: u64,
}

#[derive(Clone, Copy)]
struct Written {
    deadline_ms: u32,
    bytes: u32,
}

#[derive(Clone)]
pub(super) struct Ledger<'a> {
    plan: &'a Plan,
    unplayed: &'a [Request],
    keys: Vec<Option<Written>>,
    /// The live keys that are due within the horizon, by deadline.
    due: BTreeMap<u32, Tally>,
    now_ms: u32,
    pub alive: u64,
    /// Everything that has outlived its deadline so far.
    pub died: Tally,
    pub first_death_ms: Option<u32>,
    pub last_death_ms: Option<u32>,
}

impl<'a> Ledger<'a> {
    /// The state at the start, with the plan's keys loaded.
    pub fn new(plan: &'a Plan) -> Self {
        let mut ledger = Self {
            plan,
            unplayed: &plan.requests,
            keys: vec![None; plan.names.count() as usize],
            due: BTreeMap::new(),
            now_ms: 0,
            alive: 0,
            died: Tally::default(),
            first_death_ms: None,
            last_death_ms: None,
        };
        plan.preload.iter().for_each(|request| ledger.apply(request));
        ledger
    }

    /// Moves on to `now`, by when the requests scheduled before `served_until` have been served.
    pub fn advance(&mut self, served_until: Duration, now: Duration) {
        while let [request, rest @ ..] = self.unplayed
            && request.at < served_until
        {
            self.pass_time(request.at);
            self.apply(request);
            self.unplayed = rest;
        }
        self.pass_time(now);
    }

    fn pass_time(&mut self, now: Duration) {
        self.now_ms = self.now_ms.max(now.as_millis().try_into().unwrap_or(u32::MAX));
        while let Some(earliest) = self.due.first_entry().filter(|earliest| *earliest.key() < self.now_ms) {
            let (deadline_ms, tally) = earliest.remove_entry();
            self.alive -= tally.keys;
            self.died = Tally { keys: self.died.keys + tally.keys, bytes: self.died.bytes + tally.bytes };
            if tally.keys > 0 {
                self.first_death_ms.get_or_insert(deadline_ms);
                self.last_death_ms = self.last_death_ms.max(Some(deadline_ms));
            }
        }
    }

    fn apply(&mut self, request: &Request) {
        let new = match request.action {
            Action::Get => return,
            Action::Delete => None,
            Action::Set { value_bytes, deadline_ms } => Some(Written {
                deadline_ms: deadline_ms.unwrap_or(u32::MAX),
                bytes: self.plan.names.length(request.key) + value_bytes,
            }),
        };
        // A write that is served after its own deadline stores nothing.
        let alive = |written: &Written| written.deadline_ms >= self.now_ms;
        let new = new.filter(alive);
        if let Some(old) = std::mem::replace(&mut self.keys[request.key as usize], new).filter(alive) {
            self.alive -= 1;
            if let Some(tally) = self.due.get_mut(&old.deadline_ms) {
                *tally = Tally { keys: tally.keys - 1, bytes: tally.bytes - u64::from(old.bytes) };
            }
        }
        self.alive += u64::from(new.is_some());
        if let Some(new) = new.filter(|new| new.deadline_ms <= self.plan.horizon_ms) {
            let tally = self.due.entry(new.deadline_ms).or_default();
            *tally = Tally { keys: tally.keys + 1, bytes: tally.bytes + u64::from(new.bytes) };
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::measure::workload::tests::plan;

    #[test]
    fn the_ledger_counts_the_keys_that_a_naive_store_holds_alive() {
        for workload in ["storm", "churn", "cluster23", "cluster52"] {
            let plan = plan(&format!("--workload {workload} --keys 200 --rate 300 --patience 1")).unwrap();
            let mut ledger = Ledger::new(&plan);
            for now in (0..4000).step_by(137).map(Duration::from_millis) {
                let mut deadlines = HashMap::new();
                for request in
                    plan.preload.iter().chain(plan.requests.iter().filter(|request| request.at < now))
                {
                    match request.action {
                        Action::Set { deadline_ms, .. } => {
                            deadlines.insert(request.key, deadline_ms.unwrap())
                        }
                        Action::Delete => deadlines.remove(&request.key),
                        Action::Get => None,
                    };
                }
                ledger.advance(now, now);
                let alive = deadlines.values().filter(|&&ms| u128::from(ms) >= now.as_millis()).count();
                assert_eq!(ledger.alive, alive as u64, "{workload} at {now:?}");
            }
            assert!(ledger.died.keys > 0);
        }
    }
}

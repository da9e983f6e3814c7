//! The locking protocol under shuttle, which explores interleavings and reports any deadlock.

use std::sync::Arc;

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::sync::atomic::{AtomicBool, Ordering::SeqCst};
use shuttle::sync::{Mutex, MutexGuard};

use super::*;

struct Shuttle;

impl Primitives for Shuttle {
    type Mutex<T> = Mutex<T>;
    type Flag = AtomicBool;
}

impl<T> Lock<T> for Mutex<T> {
    type Guard<'a>
        = MutexGuard<'a, T>
    where
        T: 'a;

    fn new(value: T) -> Self {
        Mutex::new(value)
    }

    fn lock(&self) -> MutexGuard<'_, T> {
        self.lock().unwrap()
    }

    fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.try_lock().ok()
    }

    fn try_lock_for(&self, _: Duration) -> Option<MutexGuard<'_, T>> {
        Lock::try_lock(self)
    }

    fn unlock_fair(_: MutexGuard<'_, T>) {}
}

impl Flag for AtomicBool {
    fn get(&self) -> bool {
        self.load(SeqCst)
    }

    fn set(&self, value: bool) {
        self.store(value, SeqCst);
    }
}

type Accounts = Locks<i64, Shuttle>;
const HALF_DONE: i64 = 1000;

fn claim_of(shards: &[usize]) -> Claim {
    let mut claim = Claim::default();
    shards.iter().for_each(|&shard| claim.add_shard(shard));
    claim
}

/// Leaves the first account marked while it visits the second.
fn transfer(accounts: &Accounts, claim: &Claim, from: usize, to: usize, patience: Patience) {
    let mut held = accounts.none();
    if !held.take(claim, patience) {
        return;
    }
    *held.shard(from).unwrap() += HALF_DONE - 1;
    held.rest();
    *held.shard(to).unwrap() += 1;
    *held.shard(from).unwrap() -= HALF_DONE;
}

fn audit(accounts: &Accounts, claim: &Claim) {
    let mut held = accounts.none();
    assert!(held.take(claim, Patience::Forever));
    assert_eq!([2, 0, 1].map(|shard| *held.shard(shard).unwrap()).iter().sum::<i64>(), 0);
}

fn everyone_at_once() {
    let accounts = Arc::new(Accounts::new([0; 3].into_iter()));
    let work: [fn(&Accounts); 6] = [
        |accounts| transfer(accounts, &claim_of(&[2, 0]), 2, 0, Patience::Forever),
        |accounts| transfer(accounts, &claim_of(&[0, 1]), 0, 1, Patience::Brief),
        |accounts| transfer(accounts, &Claim::exclusive(), 2, 1, Patience::Forever),
        |accounts| transfer(accounts, &Claim::exclusive(), 1, 0, Patience::Brief),
        |accounts| [claim_of(&[0, 1, 2]), Claim::exclusive()].iter().for_each(|claim| audit(accounts, claim)),
        |accounts| {
            let mut held = accounts.none();
            assert!(held.take_one(2, Patience::Forever) && held.shard(2).unwrap().abs() < 10);
            held.release();
            assert!(!held.take_one_if_free(1) || held.shard(1).unwrap().abs() < 10);
        },
    ];
    let threads = work.map(|work| {
        let accounts = Arc::clone(&accounts);
        shuttle::thread::spawn(move || work(&accounts))
    });
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    audit(&accounts, &Claim::exclusive());
}

#[test]
fn nobody_deadlocks_or_sees_work_half_done() {
    shuttle::Runner::new(RandomScheduler::new_from_seed(1, 1000), Default::default()).run(everyone_at_once);
    shuttle::Runner::new(PctScheduler::new_from_seed(2, 3, 1000), Default::default()).run(everyone_at_once);
}

#[test]
fn an_unclaimed_shard_is_refused() {
    let locks: Locks<i64> = Locks::new([0; 4].into_iter());
    let mut held = locks.none();
    assert!(held.take(&claim_of(&[3, 1]), Patience::Forever));
    assert_eq!([0, 1, 2, 3].map(|shard| held.shard(shard).is_some()), [false, true, false, true]);
}

/// Everyone takes one from an account and gives it to the leaf, which lies in the middle of the order.
fn everyone_pays_the_leaf() {
    let accounts = Arc::new(Accounts::new([0; 3].into_iter()));
    accounts.set_leaf(Some(1));
    let work =
        [(claim_of(&[2]), 2), (claim_of(&[0, 1, 2]), 0), (claim_of(&[1, 2]), 2), (Claim::exclusive(), 0)];
    let threads = work.map(|(claim, from)| {
        let accounts = Arc::clone(&accounts);
        shuttle::thread::spawn(move || {
            let mut held = accounts.none();
            assert!(held.take(&claim, Patience::Forever));
            *held.shard(from).unwrap() -= 1;
            held.take_leaf();
            *held.shard(1).unwrap() += 1;
        })
    });
    let mut held = accounts.none();
    assert!(held.take(&Claim::exclusive(), Patience::Forever));
    assert_eq!([1, 2, 0].map(|shard| *held.shard(shard).unwrap()).iter().sum::<i64>(), 0);
    held.release();
    audit(&accounts, &claim_of(&[0, 1, 2]));
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

#[test]
fn taking_the_leaf_late_is_as_safe_as_claiming_it() {
    shuttle::Runner::new(RandomScheduler::new_from_seed(1, 1000), Default::default())
        .run(everyone_pays_the_leaf);
}

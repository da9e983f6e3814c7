//! Several keys at one instant, and any command in process.

use std::cell::Cell;

use smallvec::SmallVec;

use super::db::checked;
use super::{Db, Expiry, Ttl, guard};
use crate::command::{Call, DATA_COMMANDS, Flags, Handler, Keyed, Row};
use crate::error::{Error, Result};
use crate::keyspace::{Claim, DbIndex, Event, Key, Patience, Txn, Value};
use crate::resp::{MAX_REPLY_BYTES, Protocol, Reply, Response};

/// The locked keys of [`Db::transaction`].
///
/// # Errors
/// Any method gives [`Error::UndeclaredKey`] for a key that was not named at the start.
pub struct Transaction<'a> {
    txn: Txn<'a>,
    db: DbIndex,
    /// Sorted.
    declared: Vec<&'a [u8]>,
    /// What a write that needs memory gets.
    room: Result<()>,
}

type Arguments<'a> = SmallVec<[&'a [u8]; 8]>;

thread_local! {
    /// Kept so that a call allocates only what it returns.
    static SPARE_REPLY: Cell<Option<Box<Reply>>> = const { Cell::new(None) };
}

#[inline]
fn borrowed<A: AsRef<[u8]>>(args: &[A]) -> Arguments<'_> {
    args.iter().map(A::as_ref).collect()
}

#[inline]
fn resolve(args: &[&[u8]]) -> Result<&'static Row<Handler>> {
    args.iter().try_for_each(|arg| checked(arg).map(drop))?;
    Ok(DATA_COMMANDS.resolve(args).ok_or_else(|| DATA_COMMANDS.why_not(args))?)
}

#[inline(always)]
fn run(txn: &mut Txn, db: DbIndex, keyed: Keyed, handler: Handler, reply: &mut Reply) -> Result<()> {
    keyed.check_room(txn)?;
    Ok(Call::new(txn, db, keyed).run(handler, reply)?)
}

/// What `answer` writes, as a value.
#[inline(always)]
fn response_of(answer: impl FnOnce(&mut Reply) -> Result<()>) -> Result<Response> {
    let spare = SPARE_REPLY.try_with(Cell::take).ok().flatten();
    let mut reply = spare.unwrap_or_else(|| Box::new(Reply::new(Protocol::Resp3)));
    reply.limit_to(MAX_REPLY_BYTES);
    let response =
        answer(&mut reply).map(|()| Response::of(&mut reply).expect("a handler writes one whole reply"));
    reply.clear();
    let _ = SPARE_REPLY.try_with(|spare| spare.set(Some(reply)));
    response
}

impl Db {
    /// Runs any of the server's data commands. A blocking one does not wait, but answers as if its time were
    /// up.
    ///
    /// ```
    /// use ebbtide::Response;
    /// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
    ///
    /// assert_eq!(db.call(&["APPEND", "log", "started"])?, Response::Integer(7));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// An error reply becomes the matching [`Error`], or else [`Error::Command`], as does a reply of more
    /// than 512 MiB.
    pub fn call<A: AsRef<[u8]>>(&self, args: &[A]) -> Result<Response> {
        self.call_with(&borrowed(args))
    }

    pub(super) fn call_with(&self, args: &[&[u8]]) -> Result<Response> {
        guard::enter()?;
        let (row, engine) = (resolve(args)?, self.engine());
        let mut hashes = SmallVec::<[u64; 8]>::new();
        Keyed::unhashed(&row.spec, args).for_each_hash(engine, |hash| {
            engine.prefetch_bucket(self.index, hash);
            hashes.push(hash);
        });
        if row.spec.flags.contains(Flags::DENYOOM) {
            self.make_room()?;
        }
        let keyed = Keyed { spec: &row.spec, args, hashes: &hashes };
        engine.prefetch(self.index, &hashes, row.spec.flags.contains(Flags::WRITE));
        response_of(|reply| {
            let mut run = || loop {
                let mut txn = engine.begin();
                keyed.lock(&mut txn, Patience::Forever);
                if !keyed.feed_ahead(&mut txn, self.index, row.family) {
                    break run(&mut txn, self.index, keyed, row.action, reply);
                }
                txn.end_slice();
            };
            if row.spec.flags.contains(Flags::WRITE) { self.keyspace().durably(run) } else { run() }
        })
    }

    /// Runs `body` with `keys` locked and the clock stopped, so that nobody sees it half done. As with
    /// Redis's EXEC there is no rollback: what was written before an error or a panic stays, so check first.
    ///
    /// ```
    /// # let db = ebbtide::Keyspace::builder().build()?.db(0)?;
    /// db.set("ada", "100")?;
    /// db.transaction(&["ada", "bob"], |accounts| {
    ///     accounts.increment("ada", -30)?;
    ///     accounts.increment("bob", 30)
    /// })?;
    /// assert_eq!(db.get("ada")?.unwrap(), "70");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn transaction<K: AsRef<[u8]>, R>(
        &self,
        keys: &[K],
        body: impl FnOnce(&mut Transaction) -> Result<R>,
    ) -> Result<R> {
        guard::enter()?;
        let mut declared = keys.iter().map(|key| checked(key.as_ref())).collect::<Result<Vec<_>>>()?;
        declared.sort_unstable();
        let mut claim = Claim::default();
        declared.iter().for_each(|key| claim.add_shard(self.engine().shard_of(self.engine().key(key).hash)));
        let room = self.make_room();
        self.keyspace().durably(|| {
            let mut transaction =
                Transaction { txn: self.engine().lock(&claim), db: self.index, declared, room };
            // Stops the clock now, and not at its first use.
            transaction.txn.now();
            guard::under_lock(|| body(&mut transaction))
        })
    }
}

impl Transaction<'_> {
    fn key<'k>(&self, key: &'k [u8]) -> Result<Key<'k>> {
        self.declared.binary_search(&key).map(|_| self.txn.engine().key(key)).or(Err(Error::UndeclaredKey))
    }

    fn change<R>(
        &mut self,
        key: &[u8],
        change: impl FnOnce(&mut crate::keyspace::Slot) -> Result<R>,
    ) -> Result<R> {
        let key = self.key(key)?;
        let result = change(&mut self.txn.write(self.db, key));
        self.txn.end_command(self.db, &[]);
        result
    }

    /// See [`Db::get`].
    pub fn get(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Value>> {
        self.txn.read(self.db, self.key(key.as_ref())?).map(Value::of).transpose()
    }

    /// See [`Db::ttl`].
    pub fn ttl(&mut self, key: impl AsRef<[u8]>) -> Result<Ttl> {
        let deadline = self.txn.inspect(self.db, self.key(key.as_ref())?).map(|entry| entry.deadline());
        Ok(Ttl::of(deadline, self.txn.now()))
    }

    /// See [`Db::set_with`].
    pub fn set_with(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>, expiry: Expiry) -> Result<()> {
        self.room.clone()?;
        self.change(key.as_ref(), |slot| expiry.set(slot, value.as_ref()))
    }

    /// See [`Db::increment`].
    pub fn increment(&mut self, key: impl AsRef<[u8]>, by: i64) -> Result<i64> {
        self.room.clone()?;
        self.change(key.as_ref(), |slot| slot.increment(by))
    }

    /// See [`Db::remove`].
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.change(key.as_ref(), |slot| Ok(slot.remove(Event::DEL)))
    }

    /// See [`Db::call`]. A command on a whole database counts as using undeclared keys.
    pub fn call<A: AsRef<[u8]>>(&mut self, args: &[A]) -> Result<Response> {
        self.call_with(&borrowed(args))
    }

    pub(super) fn call_with(&mut self, args: &[&[u8]]) -> Result<Response> {
        let row = resolve(args)?;
        let keyed = Keyed::unhashed(&row.spec, args);
        if keyed.is_exclusive() {
            return Err(Error::UndeclaredKey);
        }
        keyed.positions().try_for_each(|position| self.key(args[position]).map(drop))?;
        if row.spec.flags.contains(Flags::DENYOOM) {
            self.room.clone()?;
        }
        response_of(|reply| run(&mut self.txn, self.db, keyed, row.action, reply))
    }
}

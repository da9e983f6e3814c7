//! Jobs that a producer hands to consumers who are blocked on a queue.
//!
//! A consumer takes one job at a time, so most of the cost is the kernel's, as it is without pipelining.

use anyhow::{Context, Result, ensure};
use ebbtide::measure::client::{Batch, Connection, Reply};
use ebbtide::measure::load::{Template, pipeline};

use crate::figure::{Figure, Target};
use crate::server::Rig;

/// Templates, in which `####` is the queue's number.
struct Queue {
    name: &'static str,
    create: &'static str,
    /// Followed by the job.
    push: &'static str,
    /// `%%%%` is the consumer's number.
    take: &'static str,
    /// Appends what a consumer sends when it has done a job.
    finish: fn(&Reply, &mut Batch) -> Option<()>,
}

const QUEUES: &[Queue] = &[
    Queue {
        name: "BLPOP",
        create: "DEL jobs:####",
        push: "RPUSH jobs:####",
        take: "BLPOP jobs:#### 30",
        finish: |job, _| job.items().get(1).map(drop),
    },
    Queue {
        name: "XREADGROUP BLOCK and XACK",
        create: "XGROUP CREATE jobs:#### workers 0 MKSTREAM",
        push: "XADD jobs:#### MAXLEN ~ 1000 * job",
        take: "XREADGROUP GROUP workers worker:%%%% COUNT 1 BLOCK 30000 STREAMS jobs:#### >",
        finish: acknowledge,
    },
];

fn acknowledge(job: &Reply, batch: &mut Batch) -> Option<()> {
    let [stream, entries] = job.items().first()?.items() else { return None };
    let id = entries.items().first()?.items().first()?;
    batch.command(&[b"XACK", stream.text(), b"workers", id.text()]);
    Some(())
}

/// Thousands of jobs per second of server CPU, with the consumers spread over `queues`.
fn rate(rig: &Rig, queue: &Queue, queues: u64) -> Result<f64> {
    let server = rig.start("")?;
    let (mut producer, mut consumers) = ([server.connect()?], server.connections(rig.options.connections)?);
    let [create, push, take] =
        [queue.create, &format!("{} {}", queue.push, rig.value()), queue.take].map(Template::new);
    let jobs = consumers.len();
    pipeline(&mut producer, jobs, 0..queues, |batch, number| create.stamp(batch, || number, 0))?;
    let wait = |consumer: &mut Connection, number, batch: &mut Batch| {
        take.stamp(batch, || number % queues, number);
        consumer.send(batch)
    };
    let mut batch = Batch::default();
    consumers.iter_mut().zip(0..).try_for_each(|(consumer, number)| wait(consumer, number, &mut batch))?;
    rig.rate_of_steps(&server, || {
        // By the time of this reply, the server has seen the consumers' requests and blocked them.
        producer[0].call(&["PING"])?;
        pipeline(&mut producer, jobs, 0..jobs as u64, |batch, job| push.stamp(batch, || job % queues, 0))?;
        let mut finished = Vec::with_capacity(jobs);
        for consumer in &mut consumers {
            let (mut job, mut batch) = (consumer.reply()?, Batch::default());
            if let Reply::Integer(acknowledged) = job {
                ensure!(acknowledged == 1, "a job was not pending");
                job = consumer.reply()?;
            }
            (queue.finish)(&job, &mut batch).context("a consumer got no job")?;
            finished.push(batch);
        }
        // Only now, or a consumer could take a second job before another had asked for its first.
        for ((consumer, number), batch) in consumers.iter_mut().zip(0..).zip(&mut finished) {
            wait(consumer, number, batch)?;
        }
        Ok(jobs as u64)
    })
}

pub fn each_kind(rig: &Rig) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for queue in QUEUES {
        for (layout, queues) in [("one queue", 1), ("a queue each", rig.options.connections)] {
            let name = format!("{}, {layout}", queue.name);
            if rig.options.wants(&name) {
                figures.push(Figure::gain(name, rate(rig, queue, queues.into())?, Target::Level));
            }
        }
    }
    Ok(figures)
}

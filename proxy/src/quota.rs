//! Counting what a room uses against the policy's quotas.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use examroom_policies::Quota;

use crate::failure::Halt;
use crate::refusal::{Cause, Refusal};
use crate::room::Room;
use crate::{Kind, lock};

/// What one room has used.
#[derive(Default)]
pub(crate) struct Quotas {
    meters: Mutex<HashMap<MeterId, Meter>>,
    /// Requests and tunnels that are open, under any rule.
    open: AtomicUsize,
}

/// A quota's address in the room's policy. Labels will not do: two files may have one name.
type MeterId = usize;

struct Meter {
    quota: Quota,
    requests: u64,
    open: u64,
    up: u64,
    down: u64,
    /// The starts that the rate still allows, as of `refilled`.
    tokens: f64,
    refilled: Instant,
    /// The limits that have a record of their own.
    reached: HashSet<&'static str>,
}

/// The share of one request or tunnel.
pub(crate) struct Account {
    room: Arc<Room>,
    meters: Vec<MeterId>,
    sent: AtomicU64,
    is_closed: AtomicBool,
    halt: OnceLock<Halt>,
}

impl Account {
    /// Counts a start that sends `head` bytes now and announces `body` more. A refusal counts nothing.
    pub(crate) fn open(
        room: &Arc<Room>,
        quotas: &[&Quota],
        head: u64,
        body: u64,
    ) -> Result<Arc<Account>, Refusal> {
        let id = |quota: &&Quota| std::ptr::from_ref(*quota).addr();
        for quota in quotas {
            lock(&room.quotas.meters).entry(id(quota)).or_insert_with(|| Meter::new(quota));
        }
        let meters = quotas.iter().map(id).collect();
        let account = Account {
            room: room.clone(),
            meters,
            sent: 0.into(),
            is_closed: false.into(),
            halt: OnceLock::new(),
        };
        let opened = match room.quotas.open.fetch_add(1, Ordering::Relaxed) < room.max_connections {
            true => account
                .charge(|meter| meter.check_start(head.saturating_add(body)), |meter| meter.start(head)),
            false => Err(Refusal::new(
                Cause::TooManyConnections,
                format!("a room may have {} requests and tunnels open", room.max_connections),
            )),
        };
        if opened.is_err() {
            room.quotas.open.fetch_sub(1, Ordering::Relaxed);
        }
        opened.map(|()| Arc::new(account))
    }

    /// Counts bytes that are about to go to the origin.
    pub(crate) fn send(&self, bytes: u64) -> Result<(), Refusal> {
        self.charge(|meter| meter.check_up(bytes), |meter| meter.up += bytes)?;
        self.sent.fetch_add(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// Counts bytes that are about to go to the room.
    pub(crate) fn receive(&self, bytes: u64) -> Result<(), Refusal> {
        self.charge(|meter| meter.check_down(bytes), |meter| meter.down += bytes)
    }

    /// Refuses a reply that is known to be too long, while the client can still be told why.
    pub(crate) fn expect(&self, bytes: u64) -> Result<(), Refusal> {
        self.charge(|meter| meter.check_down(bytes), |_| ())
    }

    pub(crate) fn room(&self) -> &Arc<Room> {
        &self.room
    }

    pub(crate) fn sent(&self) -> u64 {
        self.sent.load(Ordering::Relaxed)
    }

    /// Remembers why the upload ended early.
    pub(crate) fn cut(&self, halt: Halt) -> Halt {
        self.halt.get_or_init(|| halt).clone()
    }

    pub(crate) fn halt(&self) -> Option<&Halt> {
        self.halt.get()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    /// Frees its place among those that are open. Call it once.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
        self.room.quotas.open.fetch_sub(1, Ordering::Relaxed);
        let _ = self.charge(|_| Ok(()), |meter| meter.open -= 1);
    }

    /// Applies a change to every meter, or to none if one of them refuses.
    fn charge(
        &self,
        check: impl Fn(&mut Meter) -> Result<(), Refusal>,
        apply: impl Fn(&mut Meter),
    ) -> Result<(), Refusal> {
        if self.meters.is_empty() {
            return Ok(());
        }
        let mut meters = lock(&self.room.quotas.meters);
        for id in &self.meters {
            if let Some(meter) = meters.get_mut(id)
                && let Err(refusal) = check(meter)
            {
                if meter.reached.insert(refusal.reason) {
                    self.room.journal.refuse(self.room.journal.record(Kind::Limit), &refusal);
                }
                return Err(refusal);
            }
        }
        for id in &self.meters {
            meters.get_mut(id).into_iter().for_each(&apply);
        }
        Ok(())
    }
}

impl Meter {
    fn new(quota: &Quota) -> Meter {
        Meter {
            quota: quota.clone(),
            requests: 0,
            open: 0,
            up: 0,
            down: 0,
            tokens: quota.rate.map_or(0.0, |rate| rate.count.into()),
            refilled: Instant::now(),
            reached: HashSet::new(),
        }
    }

    fn check_start(&mut self, bytes: u64) -> Result<(), Refusal> {
        self.check(Cause::QuotaRequests, self.quota.requests, self.requests + 1, "requests")?;
        self.check_up(bytes)?;
        self.check_down(1)?;
        self.check(Cause::QuotaConnections, self.quota.connections, self.open + 1, "open at one time")
            .map_err(|refusal| refusal.for_now(Duration::from_secs(1)))?;
        let Some(rate) = self.quota.rate else { return Ok(()) };
        let each = rate.period.as_secs_f64() / f64::from(rate.count);
        let waited = std::mem::replace(&mut self.refilled, Instant::now()).elapsed();
        self.tokens = (self.tokens + waited.as_secs_f64() / each).min(rate.count.into());
        if self.tokens >= 1.0 {
            return Ok(());
        }
        let refusal = self.refusal(Cause::QuotaRate, format!("the quota is {rate}"));
        Err(refusal.for_now(Duration::from_secs_f64((1.0 - self.tokens.max(0.0)) * each)))
    }

    fn start(&mut self, bytes: u64) {
        self.requests += 1;
        self.open += 1;
        self.up += bytes;
        self.tokens -= 1.0;
    }

    fn check_up(&self, bytes: u64) -> Result<(), Refusal> {
        self.check(Cause::QuotaBytesUp, self.quota.bytes_up, self.up.saturating_add(bytes), "bytes sent")
    }

    fn check_down(&self, bytes: u64) -> Result<(), Refusal> {
        let wanted = self.down.saturating_add(bytes);
        self.check(Cause::QuotaBytesDown, self.quota.bytes_down, wanted, "bytes received")
    }

    fn check(&self, cause: Cause, limit: Option<u64>, wanted: u64, what: &str) -> Result<(), Refusal> {
        match limit {
            Some(limit) if wanted > limit => Err(self.refusal(cause, format!("the quota is {limit} {what}"))),
            _ => Ok(()),
        }
    }

    fn refusal(&self, cause: Cause, why: String) -> Refusal {
        Refusal { rule: Some(self.quota.rule.clone()), ..Refusal::new(cause, why) }
    }
}

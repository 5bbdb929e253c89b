//! Basic authentication against bcrypt hashes.
//!
//! A user has one password. Once it has been verified, every other password is known to be wrong
//! without hashing, so wrong passwords cost no CPU and cannot hold up a scrape. Wrong passwords and
//! unknown users are still answered as late as if they had been hashed, so that timing reveals
//! nothing.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use aws_lc_rs::hmac;
use axum::http::{HeaderMap, header};
use base64::Engine;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Mutex as AsyncMutex;

use super::login_queue::LoginQueue;

/// bcrypt ignores the bytes of a password past this length.
const SIGNIFICANT_BYTES: usize = 72;
const REMEMBERED_REFUSALS: usize = 64;
const LONGEST_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct UserName(String);

impl TryFrom<String> for UserName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match name.contains(':') {
            true => Err("a user's name cannot hold `:`; write name = \"hash\""),
            false => Ok(Self(name)),
        }
    }
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct PasswordHash {
    text: Arc<str>,
    cost: u32,
}

impl TryFrom<String> for PasswordHash {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let is_known = ["$2a$", "$2b$", "$2y$"]
            .iter()
            .any(|it| text.starts_with(it))
            && text.is_ascii();
        let parts = is_known
            .then(|| text.parse::<bcrypt::HashParts>().ok())
            .flatten();
        let cost = parts
            .map(|it| it.get_cost())
            .filter(|cost| (4..=31).contains(cost));
        let cost = cost.ok_or("this is no bcrypt hash; make one with `htpasswd -nBC 10 USER`, and give the 60 characters after the colon")?;
        Ok(Self {
            text: text.into(),
            cost,
        })
    }
}

impl fmt::Debug for PasswordHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

/// A password's HMAC, under a key that is new in each run. The time that it takes to compare two
/// digests therefore tells an observer nothing.
type Digest = Vec<u8>;

struct User {
    hash: PasswordHash,
    accepted: OnceLock<Digest>,
    refused: Mutex<VecDeque<Digest>>,
}

impl User {
    fn known_result(&self, digest: &Digest) -> Option<bool> {
        let known = self.accepted.get().map(|accepted| accepted == digest);
        known.or_else(|| self.refused.lock().contains(digest).then_some(false))
    }

    fn verify(&self, password: &[u8], digest: Digest) -> bool {
        let is_right = bcrypt::verify(password, &self.hash.text).unwrap_or(false);
        if is_right {
            self.accepted.get_or_init(|| digest);
        } else {
            let mut refused = self.refused.lock();
            refused.truncate(REMEMBERED_REFUSALS - 1);
            refused.push_front(digest);
        }
        is_right
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Admitted,
    Refused,
    /// The password was not checked, since too many others came from the same address after it.
    Displaced,
}

pub struct Passwords {
    users: HashMap<Vec<u8>, Arc<User>>,
    key: hmac::Key,
    /// Allows one bcrypt computation at a time.
    hash_lock: Arc<AsyncMutex<()>>,
    /// A turn in its address's queue is taken before `hash_lock`. An address thus has one place in
    /// the wait for that lock, however many connections it opens.
    queues: Mutex<HashMap<IpAddr, Weak<LoginQueue>>>,
    hashing_time: Mutex<Duration>,
}

impl Passwords {
    pub fn new(hashes: &BTreeMap<UserName, PasswordHash>) -> Self {
        const TIME_PER_ROUND: Duration = Duration::from_micros(65);
        let users = hashes.iter().map(|(name, hash)| {
            let user = User {
                hash: hash.clone(),
                accepted: OnceLock::new(),
                refused: Mutex::default(),
            };
            (name.0.clone().into_bytes(), Arc::new(user))
        });
        let cost = hashes.values().map(|hash| hash.cost).max().unwrap_or(0);
        let key = hmac::Key::generate(hmac::HMAC_SHA256, &aws_lc_rs::rand::SystemRandom::new());
        Self {
            users: users.collect(),
            key: key.expect("Linux always has random bytes"),
            hash_lock: Arc::default(),
            queues: Mutex::default(),
            hashing_time: Mutex::new(TIME_PER_ROUND * (1 << cost)),
        }
    }

    /// Takes over the known passwords of each user whose hash is unchanged, so that after a reload
    /// wrong passwords still need no hashing.
    pub fn inherit(&mut self, earlier: &Self) {
        self.key = earlier.key.clone();
        for (name, user) in &mut self.users {
            if let Some(same) = earlier.users.get(name).filter(|it| it.hash == user.hash) {
                *user = Arc::clone(same);
            }
        }
    }

    pub async fn authenticate(&self, request: &HeaderMap, peer: IpAddr) -> Verdict {
        let Some((name, password)) = credentials(request) else {
            return Verdict::Refused;
        };
        let started = Instant::now();
        let verdict = match self.check(&name, password, peer).await {
            Some(true) => return Verdict::Admitted,
            Some(false) => Verdict::Refused,
            None => Verdict::Displaced,
        };
        let delay = LONGEST_DELAY.min(*self.hashing_time.lock());
        tokio::time::sleep_until((started + delay).into()).await;
        verdict
    }

    /// Returns whether the password is right, or `None` if it was displaced from its queue.
    async fn check(&self, name: &[u8], mut password: Vec<u8>, peer: IpAddr) -> Option<bool> {
        let Some(user) = self.users.get(name) else {
            return Some(false);
        };
        password.truncate(SIGNIFICANT_BYTES);
        let digest = hmac::sign(&self.key, &password).as_ref().to_vec();
        if let known @ Some(_) = user.known_result(&digest) {
            return known;
        }
        let login = [name, &digest].concat();
        let turn = self.queue(peer).wait_for_turn(login).await;
        let known = user.known_result(&digest);
        if known.is_some() || turn.is_none() {
            return known;
        }
        let hash_lock = Arc::clone(&self.hash_lock).lock_owned().await;
        if let known @ Some(_) = user.known_result(&digest) {
            return known;
        }
        let (user, started) = (Arc::clone(user), Instant::now());
        // The task keeps the locks, and records its result, even if the client disconnects.
        let hashing = tokio::task::spawn_blocking(move || {
            let _held = (turn, hash_lock);
            user.verify(&password, digest)
        });
        let is_right = hashing.await.unwrap_or(false);
        *self.hashing_time.lock() = started.elapsed();
        Some(is_right)
    }

    fn queue(&self, peer: IpAddr) -> Arc<LoginQueue> {
        let mut queues = self.queues.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(&peer).and_then(Weak::upgrade);
        let queue = queue.unwrap_or_default();
        queues.insert(peer, Arc::downgrade(&queue));
        queue
    }
}

fn credentials(request: &HeaderMap) -> Option<(Vec<u8>, Vec<u8>)> {
    let (scheme, encoded) = request
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .split_once(' ')?;
    let encoded = scheme
        .eq_ignore_ascii_case("basic")
        .then_some(encoded.trim())?;
    let pair = base64::engine::general_purpose::STANDARD
        .decode(encoded)
        .ok()?;
    let mut parts = pair.splitn(2, |&byte| byte == b':');
    let (name, password) = (parts.next()?, parts.next()?);
    // bcrypt repeats a password with NUL as the separator, so a password that holds a NUL can have
    // the same hash as another.
    (!password.contains(&0)).then(|| (name.into(), password.into()))
}

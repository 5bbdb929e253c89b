//! The passwords from one client address that wait to be hashed.
//!
//! Nothing but its hash tells a right password from a wrong one, so no order can favour it. The
//! queue is short instead, and the oldest gives way, so that a burst of wrong passwords delays a
//! later login by only a few hashes.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard, watch};

const MAX_WAITING: usize = 8;

#[derive(Default)]
pub struct LoginQueue {
    turn: Arc<AsyncMutex<()>>,
    /// Requests with the same credentials share an entry, since one hash answers them all. Dropping
    /// its sender turns them away.
    waiting: Mutex<VecDeque<(Vec<u8>, watch::Sender<()>)>>,
}

/// It keeps its queue alive, so that an address never has two.
pub struct Turn {
    _guard: OwnedMutexGuard<()>,
    _queue: Arc<LoginQueue>,
}

impl LoginQueue {
    /// Returns `None` if later logins have displaced this one.
    pub async fn wait_for_turn(self: Arc<Self>, login: Vec<u8>) -> Option<Turn> {
        let mut entry = self.join(login);
        let guard = tokio::select! {
            biased;
            guard = Arc::clone(&self.turn).lock_owned() => guard,
            _ = entry.changed() => return None,
        };
        Some(Turn {
            _guard: guard,
            _queue: self,
        })
    }

    fn join(&self, login: Vec<u8>) -> watch::Receiver<()> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|(_, sender)| !sender.is_closed());
        if let Some((_, sender)) = waiting.iter().find(|(other, _)| *other == login) {
            return sender.subscribe();
        }
        if waiting.len() == MAX_WAITING {
            waiting.pop_front();
        }
        let (sender, receiver) = watch::channel(());
        waiting.push_back((login, sender));
        receiver
    }
}

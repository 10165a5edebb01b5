//! Argon2id, off the async threads and bounded, and the throttle on guesses.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use argon2::{Argon2, PasswordHash, PasswordHasher, PasswordVerifier};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::input::MAX_TEXT;
use crate::{Error, Result};

pub const MIN_PASSWORD: usize = 12;
/// Each takes a core and 19 MiB, which payments must not be short of.
const HASHES_AT_ONCE: usize = 1;
const MAX_WAITING: usize = 32;
const FREE_GUESSES: u32 = 5;
const GUESS_EVERY: Duration = Duration::from_secs(60);
const MAX_THROTTLED: usize = 100_000;

pub(super) struct Passwords {
    waiting: Arc<Semaphore>,
    hashing: Arc<Semaphore>,
    /// For each account, whether or not it exists: when its guesses will all have been forgiven.
    forgiven_at: Mutex<HashMap<String, Instant>>,
}

impl Default for Passwords {
    fn default() -> Self {
        Self {
            waiting: Arc::new(Semaphore::new(MAX_WAITING)),
            hashing: Arc::new(Semaphore::new(HASHES_AT_ONCE)),
            forgiven_at: Mutex::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Denial {
    Wrong,
    /// No guess is looked at for this long.
    Throttled(Duration),
}

impl Passwords {
    pub async fn hash(&self, password: SecretString) -> Result<String> {
        if !(MIN_PASSWORD..=MAX_TEXT).contains(&password.expose_secret().chars().count()) {
            let problem = format!("must be {MIN_PASSWORD} to {MAX_TEXT} characters");
            return Err(Error::invalid("password", problem));
        }
        self.in_turn(self.queue()?, move || hashed(&password)).await
    }

    /// An account with no `hash` takes as long, and is throttled alike, so that nobody learns which exist.
    pub async fn guess(
        &self,
        account: String,
        password: SecretString,
        hash: Option<String>,
    ) -> Result<Result<(), Denial>> {
        let place = self.queue()?;
        // Charged first, or guesses made at once would all be free.
        if let Some(wait) = self.charge(&account)? {
            return Ok(Err(Denial::Throttled(wait)));
        }
        let verify = move || match hash.as_deref().map(PasswordHash::new) {
            Some(Ok(hash)) => Argon2::default()
                .verify_password(password.expose_secret().as_bytes(), &hash)
                .is_ok(),
            _ => {
                std::hint::black_box(hashed(&password));
                false
            }
        };
        if !self.in_turn(place, verify).await? {
            return Ok(Err(Denial::Wrong));
        }
        let mut accounts = self.forgiven_at.lock().expect("no holder panics");
        accounts.remove(&account);
        Ok(Ok(()))
    }

    /// Counts a guess, or says how long to wait.
    fn charge(&self, account: &str) -> Result<Option<Duration>> {
        let now = Instant::now();
        let mut accounts = self.forgiven_at.lock().expect("no holder panics");
        if accounts.len() == accounts.capacity() {
            accounts.retain(|_, forgiven_at| *forgiven_at > now);
        }
        if accounts.len() >= MAX_THROTTLED {
            return Err(Error::Overloaded);
        }
        let forgiven_at = accounts.entry(account.to_owned()).or_insert(now);
        let owed = forgiven_at.saturating_duration_since(now) + GUESS_EVERY;
        let wait = owed.saturating_sub(GUESS_EVERY * FREE_GUESSES);
        if wait.is_zero() {
            *forgiven_at = now + owed;
        }
        Ok(Some(wait).filter(|wait| !wait.is_zero()))
    }

    fn queue(&self) -> Result<OwnedSemaphorePermit> {
        let place = self.waiting.clone().try_acquire_owned();
        place.map_err(|_| Error::Overloaded)
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        place: OwnedSemaphorePermit,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let turn = self.hashing.clone().acquire_owned().await;
        // The thread holds the permits, since a client that hangs up does not stop it.
        let done = tokio::task::spawn_blocking(move || {
            let _held = (place, turn);
            work()
        });
        done.await
            .map_err(|error| Error::Internal(error.to_string()))
    }
}

fn hashed(password: &SecretString) -> String {
    Argon2::default()
        .hash_password(password.expose_secret().as_bytes())
        .expect("the default parameters are valid")
        .to_string()
}

//! A queued use case, and the way back to whoever is waiting for it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::sync::oneshot;

use super::{Batch, Origin, Stop, Unit};
use crate::{Error, Result};

pub(super) trait Job: Send {
    /// False if it needs streams that the batch has yet to load.
    fn attempt(&mut self, batch: &mut Batch) -> bool;

    /// Even a refusal waits for the commit, since it may rest on an earlier command of its batch.
    fn finish(self: Box<Self>, committed: Result<()>);
}

struct Queued<T, F> {
    origin: Origin,
    case: F,
    outcome: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

pub(super) fn new<T: Send + 'static>(
    origin: Origin,
    case: impl Fn(&mut Unit) -> Result<T, Stop> + Send + 'static,
) -> (Box<dyn Job>, impl Future<Output = Result<T>>) {
    let (reply, answer) = oneshot::channel();
    let stopped = |_| Err(Error::Unavailable("the node is stopping".to_owned()));
    (
        Box::new(Queued {
            origin,
            case,
            outcome: None,
            reply,
        }),
        async move { answer.await.unwrap_or_else(stopped) },
    )
}

impl<T: Send, F: Fn(&mut Unit) -> Result<T, Stop> + Send> Job for Queued<T, F> {
    fn attempt(&mut self, batch: &mut Batch) -> bool {
        // A use case changes only its scratch copies, so a panic spoils nothing else.
        self.outcome = match catch_unwind(AssertUnwindSafe(|| batch.run(&self.origin, &self.case)))
        {
            Ok(Ok(value)) => Some(Ok(value)),
            Ok(Err(Stop::Failed(error))) => Some(Err(error)),
            Ok(Err(Stop::Missing)) => None,
            Err(_) => Some(Err(Error::Internal("the command panicked".to_owned()))),
        };
        self.outcome.is_some()
    }

    fn finish(self: Box<Self>, committed: Result<()>) {
        let unfinished = || {
            Err(Error::Internal(
                "the command needed too many rounds of loading".to_owned(),
            ))
        };
        let outcome = self.outcome.unwrap_or_else(unfinished);
        // Its caller may have hung up.
        let _ = self.reply.send(committed.and(outcome));
    }
}

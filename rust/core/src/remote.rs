//! Rows that are not in memory. A solver asks a question, each chunk answers it, and the answers merge.

use crate::error::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait Remote: Sync {
    /// Makes one pass, and calls `hear` with the answer of each chunk that has rows, in order. There is at
    /// least one.
    fn ask(&self, question: &[u8], hear: &mut dyn FnMut(&[u8]));
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_vec(value).expect("plain data always encode")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes)
        .map_err(|_| Error::Invalid("a partial result comes from another version of likeliest".into()))
}

pub fn gather<A: DeserializeOwned>(
    remote: &dyn Remote,
    question: &impl Serialize,
    merge: impl Fn(&mut A, A),
) -> A {
    let mut merged = None;
    remote.ask(&encode(question), &mut |bytes| {
        let part = decode(bytes).expect("workers run the same version");
        match &mut merged {
            Some(merged) => merge(merged, part),
            None => merged = Some(part),
        }
    });
    merged.expect("some chunk has rows")
}

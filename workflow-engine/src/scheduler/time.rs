//! Time as a plain number.

use std::fmt;
use std::num::NonZeroU64;
use std::ops::Add;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Microseconds since 1970.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "u64", into = "u64")]
pub struct Time {
    /// So that an `Option<Time>` takes no more room.
    plus_one: NonZeroU64,
}

impl Time {
    /// In the year 2255: the last that JSON tools keep exactly, and that every platform's clocks can hold.
    const LAST: u64 = 1 << 53;

    /// The time from `earlier` to this, or zero.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.plus_one.get().saturating_sub(earlier.plus_one.get()))
    }
}

impl Default for Time {
    #[inline]
    fn default() -> Self {
        0.into()
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Time").field(&u64::from(*self)).finish()
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        u64::from(self).saturating_add(span.as_micros().try_into().unwrap_or(u64::MAX)).into()
    }
}

impl From<u64> for Time {
    fn from(micros: u64) -> Self {
        Self { plus_one: NonZeroU64::MIN.saturating_add(micros.min(Self::LAST)) }
    }
}

impl From<Time> for u64 {
    fn from(time: Time) -> Self {
        time.plus_one.get() - 1
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        Self::default() + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }
}

impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        Self::UNIX_EPOCH + Duration::from_micros(time.into())
    }
}

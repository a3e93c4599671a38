//! Durations as options spell them: `200ms`, `1.5s`, `1h30m`.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;
const UNITS: [(&str, u128); 7] = [
    ("ns", 1),
    ("us", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3_600 * SECOND),
    ("d", 86_400 * SECOND),
];

/// A hundred years, which any clock can still add.
const LONGEST: u128 = 36_500 * 86_400 * SECOND;

const MALFORMED: &str = "write a number and a unit (ns, us, ms, s, m, h or d), as in \"200ms\" or \"1h30m\"";
const TOO_LONG: &str = "the longest is \"36500d\"";

pub(crate) fn parse(text: &str) -> Result<Duration, &'static str> {
    let mut rest = text.trim();
    let mut total: u128 = 0;
    loop {
        let (number, tail) = split_while(rest, |c| c.is_ascii_digit() || c == '.');
        let (unit, tail) = split_while(tail.trim_start(), char::is_alphabetic);
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit).ok_or(MALFORMED)?;
        total += nanoseconds(number, *scale)?;
        if total > LONGEST {
            return Err(TOO_LONG);
        }
        rest = tail.trim_start();
        if rest.is_empty() {
            return Ok(Duration::from_nanos(total as u64));
        }
    }
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

fn nanoseconds(number: &str, scale: u128) -> Result<u128, &'static str> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    if whole.is_empty() || fraction.is_empty() || fraction.contains('.') {
        return Err(MALFORMED);
    }
    let whole: u64 = whole.parse().map_err(|_| TOO_LONG)?;
    // Further digits are below a nanosecond in every unit.
    let fraction = &fraction[..fraction.len().min(15)];
    let parts: u128 = fraction.parse().map_err(|_| MALFORMED)?;
    Ok(u128::from(whole) * scale + parts * scale / 10u128.pow(fraction.len() as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_units_fractions_and_sums() {
        for (text, millis) in [("200ms", 200), ("1.5s", 1_500), ("1h 30m", 5_400_000), ("7d", 604_800_000)] {
            assert_eq!(parse(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!(parse("36500d"), Ok(Duration::from_secs(36_500 * 86_400)));
        assert_eq!(parse("2us5ns"), Ok(Duration::from_nanos(2_005)));
    }

    #[test]
    fn refuses_the_rest() {
        for text in ["", "5", "s", "-1s", "1.s", ".5s", "1.2.3s", "1sec", "1s2", "1e3s", "٣s"] {
            assert_eq!(parse(text), Err(MALFORMED), "{text}");
        }
        for text in ["36501d", "99999999999999999999999s", "36500d1ns"] {
            assert_eq!(parse(text), Err(TOO_LONG), "{text}");
        }
    }
}

//! Words, and the terms under which they are indexed and compared.

use std::cell::RefCell;
use std::collections::HashMap;

use unicode_segmentation::UnicodeSegmentation;

use super::lexicon::{self, stem};

#[derive(Clone, Debug)]
pub(crate) struct Word {
    /// In lower-case ASCII, without a possessive ending.
    pub lower: String,
    /// The stem of `lower`.
    pub term: String,
    pub capital: bool,
    /// Written in two or more capitals, like "EU".
    pub acronym: bool,
    /// Written like a year, so not a count.
    pub year: bool,
    pub stop: bool,
}

pub(crate) fn words(text: &str) -> Vec<Word> {
    thread_local! {
        /// Stemming is most of the cost of indexing, and words repeat.
        static SEEN: RefCell<HashMap<String, Option<Word>>> = RefCell::default();
    }
    let parts = text.unicode_words().flat_map(|word| word.split(['_', ':']));
    SEEN.with_borrow_mut(|seen| {
        if seen.len() > 200_000 {
            seen.clear();
        }
        parts.filter_map(|part| seen.entry(part.into()).or_insert_with(|| word(part)).clone()).collect()
    })
}

fn word(written: &str) -> Option<Word> {
    let ascii = deunicode::deunicode_with_tofu(written, "");
    let endings = ["'s", "'S", "n't", "'re", "'ve", "'ll", "'m", "'d"];
    let bare = endings.iter().find_map(|ending| ascii.strip_suffix(ending)).unwrap_or(&ascii);
    // "16,000" is "16000" and "U.S." is "US", but "99.95" keeps its point.
    let numeric = bare.starts_with(|c: char| c.is_ascii_digit());
    let bare: String = bare.chars().filter(|c| c.is_ascii_alphanumeric() || numeric && *c == '.').collect();
    let lower = bare.to_ascii_lowercase();
    let acronym = (2..=6).contains(&bare.len()) && bare.bytes().all(|b| b.is_ascii_uppercase());
    (!lower.is_empty()).then(|| Word {
        term: stem(&lower),
        capital: written.starts_with(char::is_uppercase),
        stop: lexicon::is_stop_word(&lower) && !["US", "IT"].contains(&bare.as_str()),
        year: written
            .parse()
            .is_ok_and(|number: u16| (1100..2100).contains(&number) && !number.is_multiple_of(100)),
        acronym,
        lower,
    })
}

/// The stems of the words that carry meaning.
pub(crate) fn terms(text: &str) -> Vec<String> {
    words(text).into_iter().filter(|word| !word.stop).map(|word| word.term).collect()
}

/// Whether two words look like one word misspelt, or like two forms of one word.
pub(crate) fn resemble(a: &Word, b: &Word) -> bool {
    let (short, long) = if a.term.len() <= b.term.len() { (&a.term, &b.term) } else { (&b.term, &a.term) };
    if short.len() < 4 || short.bytes().chain(long.bytes()).any(|byte| byte.is_ascii_digit()) {
        return false;
    }
    let shared = short.bytes().zip(long.bytes()).take_while(|(a, b)| a == b).count();
    let derived = shared == short.len() && long.len() - shared <= 2 && shared >= 5 || shared >= 7;
    let misspelt = |a: &str, b: &str| a.len().max(b.len()) >= 6 && strsim::osa_distance(a, b) <= 1;
    derived
        || shared >= 1
            && long.len() - short.len() <= 4
            && (misspelt(short, long) || misspelt(&a.lower, &b.lower))
}

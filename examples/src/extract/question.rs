//! What a question asks for: the words that an answer must account for, and the kind of answer.

use crate::text::lexicon::{self, stem};
use crate::text::words::{Word, words};

/// Words of a question past this many are not weighed.
const MAX_KEYS: usize = 64;

/// The kind of thing that would answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Wants {
    Time,
    Number,
    Name,
    YesOrNo,
    Anything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// A proper name or a number. A passage without it is about something else.
    Name,
    /// The thing asked about: "population" in "What is the population of Warsaw?".
    Focus,
    /// The answer's category, which the answer itself replaces: "company" in "Which company gave it?".
    Category,
    Plain,
}

pub(super) struct Key {
    pub word: Word,
    pub role: Role,
    pub weight: f64,
    pub synonyms: Vec<String>,
}

pub(super) struct Question {
    pub keys: Vec<Key>,
    pub wants: Wants,
    pub words: Vec<Word>,
}

impl Question {
    /// `rarity` gives a term's weight, at most 1.
    pub fn parse(text: &str, rarity: impl Fn(&str) -> f64) -> Self {
        let words = words(text);
        let asker = words.iter().position(|word| is(word, "what which who whom whose when where why how"));
        let (wants, marked) = match asker {
            Some(at) if at == 0 || !is_auxiliary(&words[0]) => analyse(&words, at),
            _ if words.first().is_some_and(is_auxiliary) => (Wants::YesOrNo, None),
            _ => (Wants::Anything, None),
        };
        // Capitals mark names only in a question that is not in Title Case or shouted.
        let cased = words.iter().any(|word| !word.capital);
        let mut keys: Vec<Key> = Vec::new();
        for (at, word) in words.iter().enumerate().filter(|(_, word)| !word.stop) {
            let named = cased && (word.capital && at > 0 || word.acronym);
            let framing = !named && lexicon::is_framing(&word.term);
            let role = match marked {
                _ if named || word.lower.starts_with(|c: char| c.is_ascii_digit()) => Role::Name,
                Some((index, role)) if index == at && !framing => role,
                _ => Role::Plain,
            };
            let share = if framing {
                0.2
            } else if role == Role::Category {
                0.5
            } else {
                1.0
            };
            if keys.len() < MAX_KEYS && keys.iter().all(|key| key.word.term != word.term) {
                let synonyms = if named { &[] } else { lexicon::synonyms(&word.term) };
                let synonyms = synonyms.iter().map(|synonym| stem(synonym)).collect();
                keys.push(Key { word: word.clone(), role, weight: share * rarity(&word.term), synonyms });
            }
        }
        Self { keys, wants, words }
    }

    /// Whether `word` could be the answer, or a part of it.
    pub fn could_be_answer(&self, word: &Word) -> bool {
        let new = self.words.iter().all(|asked| asked.term != word.term);
        match self.wants {
            Wants::YesOrNo => true,
            Wants::Time => new && (lexicon::is_time(&word.term) || word.lower.contains(char::is_numeric)),
            Wants::Number => new && lexicon::is_number(&word.term) && !word.year,
            Wants::Name => new && !word.stop && word.capital && !lexicon::is_time(&word.term),
            Wants::Anything => new && !word.stop,
        }
    }
}

fn is(word: &Word, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word.lower)
}

fn is_auxiliary(word: &Word) -> bool {
    is(word, "is are was were do does did can could may must will would should has have had")
}

/// Reads the words after the question word at `at`.
fn analyse(words: &[Word], at: usize) -> (Wants, Option<(usize, Role)>) {
    let next = |list: &str| words.get(at + 1).is_some_and(|word| is(word, list));
    // The last word of the first run of content words from `from`.
    let head = |from: usize| {
        let start = (from..words.len()).find(|&i| !words[i].stop)?;
        (start..words.len()).take_while(|&i| !words[i].stop).last()
    };
    let content = |i: usize| words.get(i).is_some_and(|word| !word.stop).then_some(i);
    let focus = |index: Option<usize>| index.map(|index| (index, Role::Focus));
    let copula = next("is are was were the");
    match words[at].lower.as_str() {
        "when" => (Wants::Time, None),
        "how" if next("many") => (Wants::Number, focus(content(at + 2))),
        "how" if next("tall deep wide heavy") => (Wants::Number, focus(Some(at + 1))),
        "how" if next("often frequently soon") => (Wants::Time, None),
        "how" if next("much long old far big large high fast") => (Wants::Number, None),
        "who" | "whom" | "whose" => (Wants::Name, focus(head(at + 1))),
        "what" | "which" if next("year date day month century decade time") => (Wants::Time, None),
        "what" | "which" if next("percentage percent proportion fraction") => (Wants::Number, None),
        "what" | "which" if copula => {
            let amounts =
                "population price cost temperature number percentage size height weight salary speed";
            let head = head(at + 1);
            let numeric = head.is_some_and(|i| is(&words[i], amounts));
            (if numeric { Wants::Number } else { Wants::Anything }, focus(head))
        }
        "what" | "which" => (Wants::Anything, content(at + 1).map(|index| (index, Role::Category))),
        _ => (Wants::Anything, None),
    }
}

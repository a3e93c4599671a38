//! Finds the passages that match a query.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bm25::{EmbedderBuilder, Scorer, Tokenizer};
use workflow_agents::{BoxFuture, Embedder};
use workflow_core::prelude::*;

use crate::Passage;
use crate::text::words::terms;

/// A search index. Implement it to put a vector database or a search service under the examples.
pub trait Retriever: Send + Sync {
    /// At most `limit` passages, best first. Scores run from 0 to about 1, and compare across retrievers.
    fn retrieve<'a>(&'a self, query: &'a str, limit: usize) -> BoxFuture<'a, Result<Vec<Passage>>>;
}

/// Splits text that is already a list of terms, so that each passage is stemmed only once.
struct Terms;

impl Tokenizer for Terms {
    fn tokenize(&self, text: &str) -> Vec<String> {
        text.split_whitespace().map(Into::into).collect()
    }
}

/// Keyword search in memory.
pub struct Bm25 {
    passages: Vec<Passage>,
    embedder: bm25::Embedder<u64, Terms>,
    scorer: Scorer<usize, u64>,
    /// How many passages hold each term.
    holders: HashMap<u64, usize>,
}

impl Bm25 {
    /// Indexes the passages, each with its file's name and its headings.
    pub fn new(passages: Vec<Passage>) -> Self {
        let texts: Vec<String> = passages.iter().map(|passage| terms(&passage.titled()).join(" ")).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        let embedder = EmbedderBuilder::<u64, _>::with_tokenizer_and_fit_to_corpus(Terms, &texts).build();
        let (mut scorer, mut holders) = (Scorer::new(), HashMap::new());
        for (id, text) in texts.iter().enumerate() {
            let embedding = embedder.embed(text);
            for term in embedding.indices().collect::<HashSet<_>>() {
                *holders.entry(*term).or_default() += 1;
            }
            scorer.upsert(&id, embedding);
        }
        Self { passages, embedder, scorer, holders }
    }

    /// Each passage's score, as a share of what an average passage with every term once would get.
    fn scores(&self, query: &str) -> Vec<f64> {
        let query = self.embedder.embed(&terms(query).join(" "));
        let idf = |term| {
            let holders = self.holders.get(term).copied().unwrap_or(0) as f64;
            (1.0 + (self.passages.len() as f64 - holders + 0.5) / (holders + 0.5)).ln()
        };
        let full: f64 = query.indices().map(idf).sum();
        let mut scores = vec![0.0; self.passages.len()];
        for hit in self.scorer.matches(&query) {
            scores[hit.id] = f64::from(hit.score) / full;
        }
        scores
    }

    fn best(&self, scores: Vec<f64>, limit: usize) -> Vec<Passage> {
        let mut hits: Vec<_> = self.passages.iter().zip(scores).filter(|(_, score)| *score > 0.0).collect();
        hits.sort_by(|a, b| b.1.total_cmp(&a.1));
        hits.into_iter().take(limit).map(|(passage, score)| Passage { score, ..passage.clone() }).collect()
    }
}

impl Retriever for Bm25 {
    fn retrieve<'a>(&'a self, query: &'a str, limit: usize) -> BoxFuture<'a, Result<Vec<Passage>>> {
        Box::pin(async move { Ok(self.best(self.scores(query), limit)) })
    }
}

/// The mean of the keyword score and the embeddings' cosine.
pub(crate) struct Hybrid {
    pub keywords: Bm25,
    /// One for each of the keyword index's passages.
    pub vectors: Vec<Vec<f32>>,
    pub embedder: Arc<dyn Embedder>,
}

impl Retriever for Hybrid {
    fn retrieve<'a>(&'a self, query: &'a str, limit: usize) -> BoxFuture<'a, Result<Vec<Passage>>> {
        Box::pin(async move {
            let embedded =
                self.embedder.embed(&[query.into()]).await?.vectors.pop().ok_or("no embedding came back")?;
            let scores = self.keywords.scores(query).into_iter().zip(&self.vectors);
            let scores = scores.map(|(keywords, vector)| (keywords + cosine(vector, &embedded)) / 2.0);
            Ok(self.keywords.best(scores.collect(), limit))
        })
    }
}

fn cosine(a: &[f32], b: &[f32]) -> f64 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(x, y)| f64::from(x * y)).sum::<f64>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f64::EPSILON)
}

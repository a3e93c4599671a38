//! Documents, chunked and ready to search.

use std::collections::BTreeSet;
use std::sync::Arc;

use workflow_agents::{ChatModel, Embedder};
use workflow_core::prelude::*;

use crate::retrieve::Hybrid;
use crate::{Bm25, Documents, Passage, Reader, Retriever, chunk};

/// The passages of some documents, from which retrievers and a reader are made.
pub struct Corpus {
    passages: Vec<Passage>,
    /// Each passage's subfolder.
    folders: Vec<String>,
    embedder: Option<Arc<dyn Embedder>>,
    /// Each passage's embedding, if there is an embedder.
    vectors: Vec<Vec<f32>>,
}

impl Corpus {
    /// Chunks the documents.
    pub fn new(documents: &Documents) -> Self {
        let chunks =
            documents.read.iter().flat_map(|doc| chunk(doc).into_iter().map(|p| (p, doc.folder.clone())));
        let (passages, folders) = chunks.unzip();
        Self { passages, folders, embedder: None, vectors: Vec::new() }
    }

    /// Embeds every passage, so that retrievers match by meaning as well as by keyword.
    ///
    /// # Errors
    /// If the embedder fails.
    pub async fn embed(self, embedder: Arc<dyn Embedder>) -> Result<Self> {
        let texts: Vec<String> = self.passages.iter().map(Passage::titled).collect();
        let vectors = embedder.embed(&texts).await?.vectors;
        if vectors.len() != texts.len() {
            return Err(format!("got {} embeddings for {} passages", vectors.len(), texts.len()).into());
        }
        Ok(Self { embedder: Some(embedder), vectors, ..self })
    }

    /// The subfolders that hold documents; the empty name stands for the root itself.
    pub fn folders(&self) -> BTreeSet<&str> {
        self.folders.iter().map(String::as_str).collect()
    }

    /// A retriever over everything.
    pub fn retriever(&self) -> Box<dyn Retriever> {
        self.retriever_of(|_| true)
    }

    /// A retriever over the subfolders whose names pass `wanted`.
    pub fn retriever_of(&self, wanted: impl Fn(&str) -> bool) -> Box<dyn Retriever> {
        let chosen: Vec<usize> = (0..self.passages.len()).filter(|&at| wanted(&self.folders[at])).collect();
        let keywords = Bm25::new(chosen.iter().map(|&at| self.passages[at].clone()).collect());
        let Some(embedder) = &self.embedder else { return Box::new(keywords) };
        let vectors = chosen.iter().map(|&at| self.vectors[at].clone()).collect();
        Box::new(Hybrid { keywords, vectors, embedder: embedder.clone() })
    }

    /// A reader that answers with `model`, or by quoting if there is none.
    pub fn reader(&self, model: Option<Arc<dyn ChatModel>>) -> Reader {
        Reader::new(&self.passages, model)
    }
}

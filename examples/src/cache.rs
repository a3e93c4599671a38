//! Keeps embeddings on disk, so that unchanged passages are embedded once.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use workflow_agents::{BoxFuture, Embedder, Embeddings, ModelError, ModelErrorKind};

/// One JSON file for each text. A file that cannot be read counts as missing, so the folder can be deleted at will.
pub(crate) struct Cached {
    pub embedder: Arc<dyn Embedder>,
    pub folder: PathBuf,
    /// Tells this embedder's vectors from another's.
    pub identity: String,
}

impl Cached {
    fn path(&self, text: &str) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        (&self.identity, text).hash(&mut hasher);
        self.folder.join(format!("v1-{:016x}.json", hasher.finish()))
    }

    fn read(&self, text: &str) -> Option<Vec<f32>> {
        serde_json::from_slice(&fs::read(self.path(text)).ok()?).ok()
    }

    fn write(&self, text: &str, vector: &[f32]) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        fs::write(self.path(text), serde_json::to_vec(vector)?)
    }
}

impl Embedder for Cached {
    fn embed<'a>(&'a self, texts: &'a [String]) -> BoxFuture<'a, Result<Embeddings, ModelError>> {
        Box::pin(async move {
            let mut vectors: Vec<Option<Vec<f32>>> = texts.iter().map(|text| self.read(text)).collect();
            let missing: Vec<usize> = (0..texts.len()).filter(|&at| vectors[at].is_none()).collect();
            let wanted: Vec<String> = missing.iter().map(|&at| texts[at].clone()).collect();
            let mut embeddings = self.embedder.embed(&wanted).await?;
            for (at, vector) in missing.into_iter().zip(embeddings.vectors) {
                self.write(&texts[at], &vector).map_err(|error| {
                    let message = format!("cannot write to the cache {}: {error}", self.folder.display());
                    ModelError::new(ModelErrorKind::Config, message)
                })?;
                vectors[at] = Some(vector);
            }
            embeddings.vectors = vectors.into_iter().flatten().collect();
            Ok(embeddings)
        })
    }
}

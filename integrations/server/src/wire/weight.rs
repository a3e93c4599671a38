//! The limit on what JSON may grow to. Parsed, `{"":0}` takes a hundred times its length.

use axum::http::StatusCode;

use super::ApiError;

/// About what `serde_json` allocates for an object's first node, a list's first items, and one key or value.
const OBJECT: usize = 640;
const LIST: usize = 128;
const ITEM: usize = 32;

/// The most memory that one parsed body may take.
#[derive(Clone, Copy)]
pub(crate) struct MaxWeight(usize);

impl MaxWeight {
    pub(crate) fn new(max_body_bytes: usize) -> Self {
        Self(max_body_bytes.max(1 << 20).saturating_mul(8))
    }

    /// Weighs `json` without parsing it. Whether it is well formed is for the parser to say.
    pub(crate) fn check(self, json: &[u8]) -> Result<(), ApiError> {
        if json.len() <= self.0 / OBJECT {
            return Ok(());
        }
        let (mut weight, mut quoted, mut bytes) = (0_usize, false, json.iter());
        while let Some(byte) = bytes.next() {
            match (byte, quoted) {
                (b'"', _) => quoted = !quoted,
                (b'\\', true) => _ = bytes.next(),
                (b'{', false) => weight = weight.saturating_add(OBJECT),
                (b'[', false) => weight = weight.saturating_add(LIST),
                (b',' | b':', false) => weight = weight.saturating_add(ITEM),
                _ => {}
            }
        }
        if weight <= self.0 {
            return Ok(());
        }
        let detail = format!(
            "The body has too many values: parsed, they would take about {weight} bytes, and the limit is {}",
            self.0
        );
        Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, detail))
    }
}

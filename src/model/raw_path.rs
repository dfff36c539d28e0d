//! A path as it is stored.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};
use typed_path::UnixPathBuf;

const ESCAPED_IN_PATHS: &AsciiSet = &CONTROLS.add(b'%');

/// A path is bytes, which JSON cannot hold.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct RawPath(pub UnixPathBuf);

impl From<String> for RawPath {
    fn from(text: String) -> Self {
        Self(percent_decode_str(&text).collect::<Vec<u8>>().into())
    }
}

impl From<RawPath> for String {
    fn from(path: RawPath) -> Self {
        percent_encode(path.0.as_bytes(), ESCAPED_IN_PATHS).to_string()
    }
}

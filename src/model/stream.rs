//! A command's two output streams.

use std::ops::{Index, IndexMut};

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    #[default]
    Stdout,
    Stderr,
}

impl Stream {
    /// In the order in which a pair holds a value for each.
    pub const BOTH: [Self; 2] = [Self::Stdout, Self::Stderr];

    pub fn name(self) -> &'static str {
        ["stdout", "stderr"][self]
    }

    pub fn other(self) -> Self {
        [Self::Stderr, Self::Stdout][self]
    }
}

impl<T> Index<Stream> for [T; 2] {
    type Output = T;

    fn index(&self, stream: Stream) -> &T {
        &self.as_slice()[stream as usize]
    }
}

impl<T> IndexMut<Stream> for [T; 2] {
    fn index_mut(&mut self, stream: Stream) -> &mut T {
        &mut self.as_mut_slice()[stream as usize]
    }
}

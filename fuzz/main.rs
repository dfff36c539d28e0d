//! libFuzzer's entry point. `scripts/fuzz` builds it, and names the parser in `CONVOI_FUZZ`.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("CONVOI_FUZZ").expect("CONVOI_FUZZ names the target");
    convoi::fuzzing::TARGETS.iter().find(|(known, _)| *known == name).expect("a known target").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

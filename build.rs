//! Has the linker put the functions that a daemon runs most side by side.
//!
//! Linux maps a program's code in pieces of 64 KiB or more, so scattered functions would make nearly all of it resident.

use std::env::var;

const LAYOUT: &str = "packaging/function-order.ld";

/// gold and mold cannot read the layout. Rust on this target, and zig, bring their own linker, which can.
fn linker_reads_layout() -> bool {
    let is_replaced = var("CARGO_ENCODED_RUSTFLAGS").is_ok_and(|flags| flags.contains("link") && flags.contains("ld"));
    match var("RUSTC_LINKER") {
        Ok(linker) => linker.contains("zig"),
        Err(_) => var("TARGET").is_ok_and(|target| target == "x86_64-unknown-linux-gnu") && !is_replaced,
    }
}

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rerun-if-changed={LAYOUT}");
    if var("CARGO_CFG_TARGET_OS")? == "linux" && var("PROFILE")? == "release" && linker_reads_layout() {
        println!("cargo::rustc-link-arg-bins=-T{}/{LAYOUT}", var("CARGO_MANIFEST_DIR")?);
    }
    Ok(())
}

//! Which file a daemon, a service or an MCP client starts Convoi from.

use std::io;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::paths::Paths;

/// npx, uvx and pipx replace or remove their folders without notice.
fn is_in_package_cache(program: &Path) -> bool {
    program.ancestors().any(|folder| folder.ends_with("node_modules") || folder.join("pyvenv.cfg").exists())
}

fn replace(copy: &Path, program: &Path) -> io::Result<()> {
    let (draft, old) = (copy.with_extension(format!("{}.new", std::process::id())), copy.with_extension("old"));
    copy.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::fs::copy(program, &draft).inspect_err(|_| drop(std::fs::remove_file(&draft)))?;
    // Windows lets a running program be renamed, but neither replaced nor removed.
    drop(std::fs::rename(copy, &old));
    std::fs::rename(&draft, copy)?;
    drop(std::fs::remove_file(old));
    Ok(())
}

/// In the data folder. A program that has gone meanwhile leaves the earlier copy in use.
fn own_copy(paths: &Paths, program: &Path) -> Result<PathBuf> {
    let copy = paths.program_copy();
    if std::fs::read(program).is_ok_and(|bytes| std::fs::read(&copy).ok() != Some(bytes)) {
        paths.prepare()?;
        replace(&copy, program).map_err(|cause| Error::of_own_file(&copy, &cause))?;
    }
    Ok(copy)
}

/// For a line that is kept, as in a service's file.
pub fn lasting(paths: &Paths, program: PathBuf) -> Result<PathBuf> {
    let has_gone = !program.exists() && paths.program_copy().exists();
    if has_gone || is_in_package_cache(&program) { own_copy(paths, &program) } else { Ok(program) }
}

/// On Windows, a daemon would keep its file from being upgraded.
pub fn for_daemon(paths: &Paths, program: PathBuf) -> Result<PathBuf> {
    if cfg!(windows) { own_copy(paths, &program) } else { lasting(paths, program) }
}

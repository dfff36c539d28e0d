//! Windows' rules for names and paths, as pure text, so that they are tested on every system.
//!
//! In the form that servers' paths have, `C:\a` is `/C:/a`, as in Windows' own SFTP server, and `\\host\share` is
//! `/UNC/host/share`.

const FORBIDDEN: &str = r#"<>:"\|?*"#;
const DEVICES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"];
/// Where Unicode's private characters stand for those that Windows forbids, as in WSL.
const STAND_INS: u32 = 0xF000;

fn is_forbidden(character: char) -> bool {
    character < ' ' || FORBIDDEN.contains(character)
}

/// Whatever its extension, as in `nul.txt`.
fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().trim_end_matches(' ').to_ascii_uppercase();
    let number = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    let is_port = number.is_some_and(|number| number.chars().count() == 1 && "123456789¹²³".contains(number));
    is_port || DEVICES.contains(&stem.as_str())
}

fn is_drive(name: &str) -> bool {
    matches!(name.as_bytes(), [letter, b':'] if letter.is_ascii_alphabetic())
}

fn stand_in(character: char) -> char {
    char::from_u32(STAND_INS + u32::from(character)).unwrap_or(char::REPLACEMENT_CHARACTER)
}

fn is_possible(name: &str) -> bool {
    matches!(name, "" | "." | "..") || !(name.contains(is_forbidden) || name.ends_with(['.', ' ']) || is_device(name))
}

/// A name that Windows takes as one plain name: no separator, stream or device, and no other name once it is trimmed.
fn escape(name: &str) -> String {
    if is_possible(name) {
        return name.to_owned();
    }
    let is_special = |(at, character): (usize, char)| {
        is_forbidden(character)
            || (at == 0 && is_device(name))
            || (at + 1 == name.len() && matches!(character, '.' | ' '))
    };
    name.char_indices().map(|found| if is_special(found) { stand_in(found.1) } else { found.1 }).collect()
}

fn unescape(name: &str) -> String {
    let original = |character: char| {
        let code = u32::from(character).checked_sub(STAND_INS).filter(|code| (1..0x80).contains(code));
        code.and_then(char::from_u32).filter(|original| *original != '/').unwrap_or(character)
    };
    let unescaped: String = name.chars().map(original).collect();
    if escape(&unescaped) == name { unescaped } else { name.to_owned() }
}

/// Gives `C:/a` or `//host/share/a` for an absolute path, however it was written.
pub fn with_slashes(typed: &str) -> String {
    let path = typed.replace('\\', "/");
    let Some(rest) = path.strip_prefix("//?/").or(path.strip_prefix("//./")).or(path.strip_prefix('/')) else {
        return path;
    };
    match rest.split_once('/').unwrap_or((rest, "")) {
        (first, share) if first.eq_ignore_ascii_case("UNC") => format!("//{share}"),
        (first, below) if is_drive(first) => format!("{first}/{below}"),
        // A device or a volume's id, which stays a path that nothing can use.
        _ if path.len() - rest.len() > 1 => format!("//?/{rest}"),
        _ => path,
    }
}

pub fn to_unix(native: &str) -> String {
    let path = with_slashes(native).split('/').map(unescape).collect::<Vec<_>>().join("/");
    match path.split_once('/') {
        Some((first, below)) if is_drive(first) => format!("/{}/{below}", first.to_ascii_uppercase()),
        Some(("", rest)) if rest.starts_with('/') => format!("/UNC{rest}"),
        _ => path,
    }
}

/// The drive or the mark of a share, as Windows writes it, and the names below.
fn split_top(unix: &str) -> (String, &str) {
    let Some(rest) = unix.strip_prefix('/') else { return (String::new(), unix) };
    match rest.split_once('/').unwrap_or((rest, "")) {
        (drive, below) if is_drive(drive) => (format!(r"{drive}\"), below),
        ("UNC", below) if !below.starts_with("./") => (r"\\".into(), below),
        _ => (r"\".into(), rest),
    }
}

pub fn to_native(unix: &str) -> String {
    let (top, below) = split_top(unix);
    top + &below.split('/').filter(|name| !name.is_empty()).map(escape).collect::<Vec<_>>().join(r"\")
}

pub fn impossible_name(unix: &str) -> Option<&str> {
    split_top(unix).1.split('/').find(|name| !is_possible(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_path_gives_one_form() {
        for typed in [r"C:\a\b", "c:/a/b", r"\\?\C:\a\b", r"\\.\c:\a\b", "/C:/a/b", r"C:\a/b"] {
            assert_eq!(to_unix(typed), "/C:/a/b", "{typed}");
        }
        for typed in [r"\\host\share\a", r"\\?\UNC\host\share\a", "/UNC/host/share/a"] {
            assert_eq!(to_unix(typed), "/UNC/host/share/a", "{typed}");
        }
        assert_eq!(to_unix(r"a\b"), "a/b");
        assert_eq!(to_native("/C:/a/b/"), r"C:\a\b");
        assert_eq!(to_native("/C:"), r"C:\");
        assert_eq!(to_native("/UNC/host/share/a"), r"\\host\share\a");
    }

    #[test]
    fn a_device_path_is_never_reached() {
        for typed in [r"\\.\pipe\a", r"\\?\GLOBALROOT\Device\a", r"\\?\Volume{1}\a", r"\\.\PhysicalDrive0"] {
            assert_eq!(impossible_name(&to_unix(typed)), Some("?"), "{typed}");
            assert!(!to_native(&to_unix(typed)).contains(['?', '.']), "{typed}");
        }
    }

    #[test]
    fn a_name_that_windows_would_read_otherwise_is_refused_and_stays_one_plain_name() {
        for name in
            [r"..\..\a", "a:stream", "a::$DATA", "D:", "a.", "a ", "nul", "Aux.txt", "COM1", "lpt²", "a\nb", "*"]
        {
            let unix = format!("/C:/in/{name}");
            assert_eq!(impossible_name(&unix), Some(name));
            let native = to_native(&unix);
            assert!(is_possible(native.strip_prefix(r"C:\in\").unwrap()), "{name}");
            assert_eq!(to_unix(&native), unix);
        }
        for name in ["console", "COM10", ".ssh", "été 2026.txt", "a~1", "\u{f02e}\u{f02e}", "\u{f02f}"] {
            assert_eq!(impossible_name(name), None);
            assert_eq!(to_unix(name), name);
        }
    }
}

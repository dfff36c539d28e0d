//! Quoting for POSIX `sh`, and for Windows' command lines.

/// One word that `sh` reads back as exactly `text`, which holds no NUL.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// As `quote`, but leaves alone what needs no quoting.
pub fn word(text: &str) -> String {
    let plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@%+,".contains(c));
    if plain { text.to_owned() } else { quote(text) }
}

/// As `word`, for a program on this machine.
pub fn local_word(text: &str) -> String {
    if cfg!(windows) && word(text) != text { quote_for_windows(text) } else { word(text) }
}

/// Backslashes are doubled only before a quotation mark.
pub fn quote_for_windows(text: &str) -> String {
    let doubled = |piece: &str| format!("{piece}{}", &piece[piece.trim_end_matches('\\').len()..]);
    format!("\"{}\"", text.split('"').map(doubled).collect::<Vec<_>>().join("\\\""))
}

pub fn quote_bytes(bytes: &[u8]) -> Vec<u8> {
    let pieces: Vec<_> = bytes.split(|byte| *byte == b'\'').collect();
    [b"'", pieces.join(&br"'\''"[..]).as_slice(), b"'"].concat()
}

/// Defines what `quote_on_one_line` relies on.
pub const ONE_LINE_PRELUDE: &str = r"cv_nl=$(printf '\n.'); cv_nl=${cv_nl%.};";

const LINE_BREAK: &str = r#"'"$cv_nl"'"#;

/// As `quote`, for a script that travels as one line to a `read`, through `with_prelude_if_needed`.
pub fn quote_on_one_line(text: &str) -> String {
    quote(text).replace('\n', LINE_BREAK)
}

pub fn quote_bytes_on_one_line(bytes: &[u8]) -> Vec<u8> {
    quote_bytes(bytes).split(|byte| *byte == b'\n').collect::<Vec<_>>().join(LINE_BREAK.as_bytes())
}

/// The prelude costs a fork, which most commands can do without.
pub fn with_prelude_if_needed(line: String) -> String {
    if line.contains(LINE_BREAK) { ONE_LINE_PRELUDE.to_owned() + &line } else { line }
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Splits `text` into pieces of at most `size` bytes, since one argument of a program is limited.
pub fn pieces(mut text: &str, size: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (piece, rest) = text.split_at(text.floor_char_boundary(size));
        text = rest;
        (!piece.is_empty()).then_some(piece)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_word_for_windows_keeps_its_quotation_marks_and_backslashes() {
        assert_eq!(super::quote_for_windows(r"C:\a b\"), r#""C:\a b\\""#);
        assert_eq!(super::quote_for_windows(r#"a\" -o "b"#), r#""a\\\" -o \"b""#);
    }

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn sh_reads_back_what_was_quoted(text in r#"[ -~\n\t\x01é你'"$`\\]{0,40}"#) {
            let one_line = quote_on_one_line(&text);
            prop_assert!(!one_line.contains('\n'));
            prop_assert_eq!(quote_bytes(text.as_bytes()), quote(&text).into_bytes());
            let script = with_prelude_if_needed(format!("printf '%s|' {} {one_line}", quote(&text)));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{text}|{text}|"));
        }
    }
}

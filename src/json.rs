//! Refusing JSON that would take far more memory as a tree than as text.

use crate::error::{Result, fail};

/// Several times what the largest workflow or list of servers holds.
const MOST_VALUES: usize = 250_000;

/// Counts without parsing: each value but the first follows a comma or an opening bracket.
pub fn check_values(text: &[u8]) -> Result<()> {
    if text.len() <= MOST_VALUES {
        return Ok(());
    }
    let mut values = 0;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for byte in text {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
    }
    if values > MOST_VALUES { Err(fail!("too_large-values", count = values, limit = MOST_VALUES)) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Code;

    #[test]
    fn values_count_and_text_does_not() {
        let list = serde_json::json!({"codes": vec![0; MOST_VALUES + 1]}).to_string();
        assert_eq!(check_values(list.as_bytes()).unwrap_err().code(), Code::TooLarge);
        assert_eq!(check_values(serde_json::json!({"stdin": list}).to_string().as_bytes()), Ok(()));
    }
}

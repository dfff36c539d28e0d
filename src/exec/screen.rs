//! A device's terminal, read as lines of text.

/// A longer one is passed on in pieces.
const LONGEST_LINE: usize = 64 << 10;

#[derive(Default)]
pub struct Screen {
    line: Vec<u8>,
    /// The cursor is back at the start, so whatever is printed next replaces the line.
    has_returned: bool,
}

impl Screen {
    /// Gives the lines that these bytes complete, without what was rubbed out and without escape sequences.
    pub fn print(&mut self, bytes: &[u8]) -> Vec<Vec<u8>> {
        let mut lines = Vec::new();
        for byte in bytes {
            match byte {
                b'\n' => lines.push(self.take_line()),
                b'\r' => self.has_returned = true,
                b'\x08' => drop(self.line.pop()),
                0 => {}
                _ => {
                    if std::mem::take(&mut self.has_returned) {
                        self.line.clear();
                    }
                    self.line.push(*byte);
                    if self.line.len() == LONGEST_LINE {
                        lines.push(self.take_line());
                    }
                }
            }
        }
        lines
    }

    /// The line that the cursor is on.
    pub fn last_line(&self) -> Vec<u8> {
        if self.line.contains(&b'\x1b') {
            anstream::adapter::strip_bytes(&self.line).into_vec()
        } else {
            self.line.clone()
        }
    }

    pub fn take_line(&mut self) -> Vec<u8> {
        let line = self.last_line();
        *self = Self::default();
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_pager_rubs_out_is_gone() {
        let mut screen = Screen::default();
        let lines = screen.print(b"one\r\n--More--\r        \rtwo\r\n\x08\x08  \x08\x08\x1b[Kthree\r\nsw1#");
        assert_eq!((lines.join(&b'|'), screen.last_line()), (b"one|two|three".to_vec(), b"sw1#".to_vec()));
    }
}

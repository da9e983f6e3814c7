//! The list of the files that make up an append-only log, in Redis's layout: lines of
//! `file NAME seq N type b|i|h`, for the base, the increments in order, and files that await removal.

use std::fmt::Write;

/// Far more than the list of any real log, which gains a line only when a rewrite fails.
pub(super) const MAX_MANIFEST_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Part {
    pub(super) name: String,
    sequence: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Manifest {
    /// The state that the increments start from: a snapshot, or commands.
    pub(super) base: Option<Part>,
    pub(super) increments: Vec<Part>,
    /// Left over from a rewrite by Redis.
    pub(super) obsolete: Vec<Part>,
}

/// The offset of a line that cannot be read, and why.
pub(super) type Malformed = (u64, &'static str);

impl Manifest {
    pub(super) fn parse(text: &[u8]) -> Result<Self, Malformed> {
        let (mut manifest, mut offset) = (Manifest::default(), 0);
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if !line.starts_with(b"#") {
                manifest.add_line(line).map_err(|reason| (offset, reason))?;
            }
            offset += line.len() as u64;
        }
        if manifest.parts().next().is_none() {
            return Err((0, "a manifest that names no file"));
        }
        Ok(manifest)
    }

    fn add_line(&mut self, line: &[u8]) -> Result<(), &'static str> {
        let line = line.strip_suffix(b"\n").and_then(|line| str::from_utf8(line).ok());
        let words: Vec<_> = line.ok_or("an unfinished line")?.split_whitespace().collect();
        let field = |name| words.chunks_exact(2).find(|pair| pair[0] == name).map(|pair| pair[1]);
        let (Some(name), Some(sequence), Some(kind)) = (field("file"), field("seq"), field("type")) else {
            return Err("a line without `file`, `seq` and `type`");
        };
        if !is_plain_name(name) {
            return Err("a file name with a path, quotes or spaces");
        }
        let sequence = sequence.parse::<i64>().ok().and_then(|number| number.try_into().ok());
        let part = Part { name: name.into(), sequence: sequence.ok_or("a `seq` that is not a number")? };
        match kind {
            "b" if self.base.is_none() => self.base = Some(part),
            "i" if self.increments.last().is_none_or(|last| last.sequence < part.sequence) => {
                self.increments.push(part)
            }
            "h" => self.obsolete.push(part),
            _ => return Err("a second base, an increment out of order or an unknown `type`"),
        }
        Ok(())
    }

    pub(super) fn text(&self) -> String {
        let mut text = String::new();
        let base = self.base.iter().map(|part| (part, 'b'));
        for (part, kind) in base.chain(self.increments.iter().map(|part| (part, 'i'))) {
            let _ = writeln!(text, "file {} seq {} type {kind}", part.name, part.sequence);
        }
        text
    }

    /// The files to load, in order.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.base.iter().chain(&self.increments)
    }

    pub(super) fn next_base(&self, stem: &str) -> Part {
        Part::after(self.base.as_ref(), stem, "base.rdb")
    }

    pub(super) fn next_increment(&self, stem: &str) -> Part {
        Part::after(self.increments.last(), stem, "incr.aof")
    }
}

impl Part {
    fn after(previous: Option<&Part>, stem: &str, ending: &str) -> Part {
        let sequence = previous.map_or(1, |part| part.sequence + 1);
        Part { name: format!("{stem}.{sequence}.{ending}"), sequence }
    }
}

/// Whether a name stays inside its folder and needs no quoting in a manifest.
pub(super) fn is_plain_name(name: &str) -> bool {
    let is_plain = |character: char| {
        !character.is_whitespace() && !character.is_control() && !"/\\\"'".contains(character)
    };
    !matches!(name, "" | "." | "..") && name.chars().all(is_plain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_from_redis_is_read_and_continued() {
        let text = b"# note\nfile a.2.base.rdb seq 2 type b\nfile a.1.base.rdb seq 1 type h\n\
            file a.7.incr.aof seq 7 type i startoffset 0\n";
        let manifest = Manifest::parse(text).unwrap();
        assert_eq!(manifest.text(), "file a.2.base.rdb seq 2 type b\nfile a.7.incr.aof seq 7 type i\n");
        assert_eq!(manifest.next_base("a").name, "a.3.base.rdb");
        assert_eq!(manifest.next_increment("a").name, "a.8.incr.aof");
    }

    #[test]
    fn a_bad_line_is_refused_with_its_offset() {
        let good = "file a seq 2 type i\n";
        for bad in
            ["file ../b seq 3 type i\n", "file b seq 2 type i\n", "file b seq 3\n", "file b seq 3 type i"]
        {
            let (offset, _) = Manifest::parse(format!("{good}{bad}").as_bytes()).unwrap_err();
            assert_eq!(offset, good.len() as u64, "{bad}");
        }
        assert!(Manifest::parse(b"").is_err());
    }
}

//! The `#!lua flags=...` line with which a script may declare what it does.

use bitflags::bitflags;

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Flags: u8 {
        /// The script has a shebang, and so is checked before it starts rather than command by command.
        const DECLARED = 1;
        const NO_WRITES = 1 << 1;
        const ALLOW_OOM = 1 << 2;
        const ALLOW_STALE = 1 << 3;
        const NO_CLUSTER = 1 << 4;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 5;
    }
}

/// Splits a script into its flags and its code. The code keeps the line break, so that line numbers hold.
pub(super) fn split(source: &[u8]) -> Result<(Flags, &[u8]), String> {
    let Some(rest) = source.strip_prefix(b"#!") else { return Ok((Flags::empty(), source)) };
    let (line, code) = rest.split_at(memchr::memchr(b'\n', rest).ok_or("ERR Invalid script shebang")?);
    let line = String::from_utf8_lossy(line);
    let (engine, options) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
    let mut flags = Flags::DECLARED;
    for option in options.split_whitespace() {
        let names = option
            .strip_prefix("flags=")
            .ok_or_else(|| format!("ERR Unknown lua shebang option: {option}"))?;
        for name in names.split(',').filter(|_| !names.is_empty()) {
            flags |= match name {
                "no-writes" => Flags::NO_WRITES,
                "allow-oom" => Flags::ALLOW_OOM,
                "allow-stale" => Flags::ALLOW_STALE,
                "no-cluster" => Flags::NO_CLUSTER,
                "allow-cross-slot-keys" => Flags::ALLOW_CROSS_SLOT_KEYS,
                _ => return Err(format!("ERR Unexpected flag in script shebang: {name}")),
            };
        }
    }
    if !engine.eq_ignore_ascii_case("lua") {
        return Err(format!("ERR Could not find scripting engine '{engine}'"));
    }
    Ok((flags, code))
}

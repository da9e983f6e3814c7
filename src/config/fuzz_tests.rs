//! Damaged files, flags and CONFIG SET values: each is refused in one plain line, or survives a rewrite.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use fastrand::Rng;

use super::load::Loader;
use super::table::SETTINGS;
use super::{Config, foreign};
use crate::fuzzing::{edge, mutate, rounds};

/// The name of any directive, and a value that is close to its default.
fn directive(rng: &mut Rng) -> (&'static str, Vec<u8>) {
    let (name, usual) = match rng.u8(..5) {
        0 => (rng.choice(Vec::from_iter(foreign::all())).unwrap().name, "no"),
        _ => rng.choice(SETTINGS.iter()).map(|setting| (setting.name.as_str(), setting.default)).unwrap(),
    };
    let mut value = Vec::from(usual);
    match rng.u8(..3) {
        0 => value = edge(rng),
        1 => mutate(&mut value, rng),
        _ => {}
    }
    (name, value)
}

fn load(file: &Path, text: &[u8]) -> Result<Config, String> {
    let mut loader = Loader::default();
    loader.read_lines(file, text).map(|()| loader.config).map_err(|error| error.to_string())
}

fn check(outcome: Result<Config, String>, file: &Path, input: &[u8]) {
    let input = input.escape_ascii();
    match outcome {
        Err(message) => assert!(!message.contains(char::is_control), "{input} gives {message:?}"),
        Ok(config) => {
            config.rewrite(file).unwrap_or_else(|error| panic!("{input}: {error}"));
            let text = super::load::read_text(std::fs::File::open(file).unwrap()).unwrap();
            let loaded = load(file, &text).unwrap_or_else(|error| panic!("{input}: {error}"));
            let [before, after] = [&config, &loaded].map(|config| config.values(|_| true));
            assert_eq!(after.iter().zip(&before).find(|(a, b)| a != b), None, "{input}");
        }
    }
}

#[test]
fn a_damaged_file_is_refused_or_survives_a_rewrite() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("ebbtide.conf");
    for mut rng in rounds(300) {
        let line = |(name, value): (&str, Vec<u8>)| [name.as_bytes(), b" \"", &value, b"\"\n"].concat();
        let mut text = [line(directive(&mut rng)), b"# note\n".into(), line(directive(&mut rng))].concat();
        if rng.bool() {
            mutate(&mut text, &mut rng);
        }
        std::fs::write(&file, &text).unwrap();
        check(
            Config::from_arguments(&[file.clone().into()]).map_err(|error| error.to_string()),
            &file,
            &text,
        );
    }
}

#[test]
fn a_damaged_flag_or_change_is_refused_or_survives_a_rewrite() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("ebbtide.conf");
    for mut rng in rounds(300) {
        let (name, value) = directive(&mut rng);
        let outcome = if rng.bool() {
            Config::default().with_changes([(name.as_bytes(), &value[..])]).map_err(|error| error.to_string())
        } else {
            Config::from_arguments(&[format!("--{name}").into(), OsString::from_vec(value.clone())])
                .map_err(|error| error.to_string())
        };
        std::fs::write(&file, "").unwrap();
        check(outcome, &file, &[name.as_bytes(), &value].join(&b' '));
    }
}

#[test]
fn a_path_cannot_add_lines_to_an_error() {
    for name in ["--dir", "--include"] {
        let error = Config::from_arguments(&[name.into(), "no\r\nsuch\x1b".into()]).unwrap_err();
        assert!(!error.to_string().contains(char::is_control), "{error}");
    }
}

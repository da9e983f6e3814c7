//! A row of the table of settings, and reading and changing a [`Config`] by name.

use super::foreign::{self, Foreign};
use super::syntax::{Syntax, Word};
use super::table::{Config, SETTINGS};
use crate::text::split_words;

/// Whether CONFIG SET may change a setting.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Live,
    AtStart,
    /// At start only, because a client that chose it could write anywhere or gain rights.
    Protected,
}

pub struct Setting {
    pub section: &'static str,
    pub name: String,
    pub aliases: &'static [&'static str],
    pub change: Change,
    pub doc: &'static str,
    pub default: &'static str,
    pub accepts: String,
    pub assign: fn(&mut Config, &[Word]) -> Result<(), String>,
    pub show: fn(&Config) -> Vec<Word>,
}

impl Setting {
    /// Looks up a lower-case name or alias.
    pub fn find(name: &str) -> Option<&'static Setting> {
        SETTINGS.iter().find(|setting| setting.names().any(|known| known == name))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter().chain(self.aliases.iter().copied())
    }

    /// Whether each line of a file adds to the earlier ones instead of replacing them.
    pub fn accumulates(&self) -> bool {
        self.name == "save"
    }
}

/// Reads the words after a directive's name. A list may also come as one word, as it does from CONFIG SET.
pub fn parse<T, S: Syntax<T>>(syntax: &S, words: &[Word], old: Option<&T>) -> Result<T, String> {
    match words {
        [list] if S::IS_LIST => syntax.parse(&split_words(list).ok_or("unbalanced quotes")?, old),
        [_] => syntax.parse(words, old),
        [_, ..] if S::IS_LIST => syntax.parse(words, old),
        [] => Err("wrong number of arguments: a value is missing".into()),
        _ => Err("wrong number of arguments: it takes one value (quote one that has spaces, \
                  and put comments on their own lines)"
            .into()),
    }
}

/// Declares [`Config`], its defaults and `SETTINGS`. A row reads
/// `field: Type = "default", syntax, Change, "alias"...;` and its directive is the field's name with hyphens.
macro_rules! settings {
    ($($section:literal {
        $($(#[doc = $doc:literal])+
          $field:ident: $type:ty = $default:literal, $syntax:expr, $change:ident $(, $alias:literal)*;)+
    })+) => {
        /// Every setting of a server.
        #[derive(Clone, Debug, PartialEq)]
        pub struct Config {
            $($($(#[doc = $doc])+ pub $field: $type,)+)+
            /// The file that the settings came from, and that CONFIG REWRITE updates.
            pub file: Option<std::path::PathBuf>,
            /// The directives without effect that were given, with their values.
            pub ignored: std::collections::BTreeMap<&'static str, Vec<Vec<u8>>>,
        }

        impl Default for Config {
            fn default() -> Self {
                Self {
                    $($($field: parse(&$syntax, &[$default.into()], None).expect("defaults are valid"),)+)+
                    file: None,
                    ignored: Default::default(),
                }
            }
        }

        pub static SETTINGS: std::sync::LazyLock<Vec<Setting>> = std::sync::LazyLock::new(|| vec![
            $($(Setting {
                section: $section,
                name: stringify!($field).replace('_', "-"),
                aliases: &[$($alias),*],
                change: Change::$change,
                doc: concat!($($doc),+).trim(),
                default: $default,
                accepts: Syntax::<$type>::describe(&$syntax),
                assign: |config, words| {
                    config.$field = parse(&$syntax, words, Some(&config.$field))?;
                    Ok(())
                },
                show: |config| $syntax.show(&config.$field),
            },)+)+
        ]);
    };
}
pub(super) use settings;

/// Why CONFIG SET refused a parameter.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SetError {
    /// No setting has this name.
    #[error("Unknown option or number of arguments for CONFIG SET - '{0}'")]
    Unknown(String),
    /// The setting cannot take this value, or cannot change now.
    #[error("CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Refused {
        /// The setting, as the client named it.
        name: String,
        /// The cause.
        reason: String,
    },
}

/// A directive's name as the tables spell it, safe to show in a message.
pub fn normal_name(name: &[u8]) -> String {
    name[..name.len().min(128)].to_ascii_lowercase().escape_ascii().to_string()
}

impl Config {
    /// Whether the value of the setting with this name must stay out of logs.
    pub fn is_secret(name: &[u8]) -> bool {
        let name = normal_name(name);
        ["pass", "auth", "user"].iter().any(|ending| name.ends_with(ending))
    }

    /// The wanted ones among the names and aliases that CONFIG GET knows, with their values.
    pub fn values(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<(&'static str, Vec<u8>)> {
        let mut values = Vec::new();
        for setting in SETTINGS.iter() {
            for name in setting.names().filter(|name| is_wanted(name)) {
                values.push((name, (setting.show)(self).join(&b' ')));
            }
        }
        foreign::all().filter(|foreign| is_wanted(foreign.name)).for_each(|foreign| {
            values.extend(foreign.value(self).map(|value| (foreign.name, value)));
        });
        values
    }

    /// A copy with the changes of one CONFIG SET: all of them, or an error.
    pub fn with_changes<'a>(
        &self,
        changes: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Config, SetError> {
        let mut changed = self.clone();
        let mut seen = Vec::new();
        for (name, value) in changes {
            let name = normal_name(name);
            let words = [value.to_vec()];
            let (known, outcome) = if let Some(setting) = Setting::find(&name) {
                let outcome = match setting.change {
                    Change::Live => (setting.assign)(&mut changed, &words),
                    Change::AtStart => Err("can't set immutable config".into()),
                    Change::Protected => Err("can't set protected config".into()),
                };
                (setting.name.as_str(), outcome)
            } else if let Some(foreign) = Foreign::find(&name) {
                (foreign.name, foreign.assign(&mut changed, &words))
            } else {
                return Err(SetError::Unknown(name));
            };
            let outcome = if seen.contains(&known) { Err("duplicate parameter".into()) } else { outcome };
            outcome.map_err(|reason| SetError::Refused { name, reason })?;
            seen.push(known);
        }
        Ok(changed)
    }
}

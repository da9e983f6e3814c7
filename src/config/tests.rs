use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;

use super::setting::Setting;
use super::table::SETTINGS;
use super::*;

/// A folder of files, of which the first is the main one.
struct Files {
    _folder: TempDir,
    main: PathBuf,
}

impl Files {
    fn new(files: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        Self { main: folder.path().join(files[0].0), _folder: folder }
    }

    fn load(&self, flags: &[&str]) -> Result<Config, String> {
        let arguments: Vec<OsString> =
            [(&self.main).into()].into_iter().chain(flags.iter().map(Into::into)).collect();
        Config::from_arguments(&arguments).map_err(|error| error.to_string())
    }
}

fn load(text: &str, flags: &[&str]) -> Result<Config, String> {
    Files::new(&[("main.conf", text)]).load(flags)
}

fn set(config: &Config, changes: &[(&str, &str)]) -> Result<Config, String> {
    let changes = changes.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes()));
    config.with_changes(changes).map_err(|error| error.to_string())
}

fn get(config: &Config, name: &str) -> String {
    String::from_utf8(config.values(|known| known == name).remove(0).1).unwrap()
}

#[test]
fn files_allow_quotes_units_aliases_and_any_case() {
    let text = "\u{feff}# it's a comment\r\n  MaxMemory 2GB\r\nrequirepass \"a b\\x21\"\n\nSLAVEOF db1 7000\n\
                maxmemory-policy AllKeys-LRU\nrepl-backlog-size 5m\n\
                client-output-buffer-limit pubsub 1kb 0 0";
    let config = load(text, &[]).unwrap();
    assert_eq!(config.maxmemory, 2 << 30);
    assert_eq!(config.repl_backlog_size, 5_000_000);
    assert_eq!(config.requirepass.as_deref(), Some(&b"a b!"[..]));
    assert_eq!(config.replicaof, Some(("db1".into(), 7000)));
    assert_eq!(get(&config, "maxmemory-policy"), "allkeys-lru");
    assert_eq!(config.client_output_buffer_limit.pubsub.hard_bytes, 1024);
    assert_eq!(config.client_output_buffer_limit.replica.hard_bytes, 256 << 20);
}

#[test]
fn flags_override_the_file_in_every_spelling() {
    let flags = ["--port", "2", "--bind", "::1", "-10.0.0.1", "--save", "--timeout=3", "--databases 4"];
    let config = load("port 1\nsave 1 1", &[&flags[..], &["--requirepass", "--x"]].concat()).unwrap();
    assert_eq!((config.port, config.timeout, config.databases), (2, 3, 4));
    assert_eq!(config.bind, ["::1", "-10.0.0.1"]);
    assert_eq!((get(&config, "save"), get(&config, "requirepass")), ("".into(), "--x".into()));
}

#[test]
fn save_lines_add_up_until_cleared() {
    assert_eq!(get(&load("save 9 1\nsave 3 10 6 7", &[]).unwrap(), "save"), "9 1 3 10 6 7");
    assert_eq!(get(&load("save 9 1\nsave \"\"\nsave 2 2", &[]).unwrap(), "save"), "2 2");
    assert_eq!(get(&load("save 9 1", &["--save", ""]).unwrap(), "save"), "");
}

#[test]
fn a_fault_names_its_line_and_cause() {
    for (text, expected) in [
        ("\nmaxmemroy 1", "line 2: unknown directive 'maxmemroy'; the nearest known is 'maxmemory'"),
        ("port 65536", "line 1: 'port': argument must be between 0 and 65535"),
        ("maxmemory 99999999999999gb", "must be a memory value"),
        ("port 1 # the port", "comments on their own lines"),
        ("requirepass \"open", "line 1: unbalanced quotes"),
        ("# old\rrequirepass x\r", "CR alone"),
        ("p\0o\0r\0t\0", "save it as UTF-8"),
        ("dbfilename ../dump.rdb", "not a path"),
        ("dir /no/such/folder", "dir /no/such/folder: No such file"),
        ("include absent.conf", "absent.conf: no such file"),
        ("include main.conf", "does a file include itself?"),
    ] {
        let error = load(text, &[]).unwrap_err();
        assert!(error.contains(expected), "{text:?} gave {error:?}");
    }
}

#[test]
fn missing_protections_stop_start_up_unless_turned_off() {
    for text in ["tls-port 6380", "aclfile users.acl", "user bob on >pw ~* +@all", "rename-command DEL \"\""]
    {
        assert!(load(text, &[]).unwrap_err().contains("not supported"), "{text}");
    }
    assert!(load("user default off", &[]).is_err());
    assert!(load("tls-port 0\nuser default on nopass sanitize-payload ~* &* +@all", &[]).is_ok());
}

#[test]
fn tuning_for_redis_is_accepted_and_remembered() {
    let config = set(&load("hz 50", &[]).unwrap(), &[("ActiveDefrag", "yes")]).unwrap();
    assert_eq!(config.ignored.keys().copied().collect::<Vec<_>>(), ["activedefrag", "hz"]);
    assert_eq!(get(&config, "hz"), "50");
}

#[test]
fn includes_are_read_in_place_and_in_order() {
    let main = "port 1\ntimeout 1\ninclude part*.conf\ninclude none*.conf\ntimeout 4";
    let files =
        Files::new(&[("main.conf", main), ("part2.conf", "port 3"), ("part1.conf", "port 2\ntimeout 2")]);
    let config = files.load(&[]).unwrap();
    assert_eq!((config.port, config.timeout), (3, 4));
}

#[test]
fn config_set_refuses_paths_fixed_settings_and_repeats() {
    let config = Config::default();
    for name in ["dir", "dbfilename", "appendfilename", "appenddirname", "logfile", "pidfile", "unixsocket"] {
        assert!(set(&config, &[(name, "x")]).unwrap_err().ends_with("can't set protected config"));
    }
    assert!(set(&config, &[("databases", "2")]).unwrap_err().ends_with("can't set immutable config"));
    let twice = set(&config, &[("lua-time-limit", "1"), ("busy-reply-threshold", "2")]);
    assert!(twice.unwrap_err().ends_with("duplicate parameter"));
    assert!(set(&config, &[("a\r\nb", "")]).unwrap_err().ends_with(r"'a\r\nb'"));
    let events = set(&config, &[("notify-keyspace-events", "Exg$lshzetd")]).unwrap();
    assert_eq!(get(&events, "notify-keyspace-events"), "AE");
}

#[test]
fn every_name_is_unique_and_every_value_reads_back() {
    let config = Config::default();
    let mut names = std::collections::HashSet::new();
    for (name, value) in config.values(|_| true) {
        assert!(names.insert(name), "{name} is declared twice");
        if let Some(setting) = Setting::find(name) {
            let mut copy = config.clone();
            (setting.assign)(&mut copy, &[value]).unwrap();
            assert_eq!(copy, config, "{name}");
        }
    }
    assert!(names.len() > SETTINGS.len());
}

#[test]
fn a_rewritten_file_yields_the_running_settings_and_keeps_comments() {
    let main = "# mine\ntimeout 1\nslaveof a 1\nsave 1 1\nsave 2 2\nhz 5\ninclude more.conf";
    let files = Files::new(&[("main.conf", main), ("more.conf", "timeout 2\nsave 3 3")]);
    let changes = [("timeout", "0"), ("requirepass", "x\"\nport 1"), ("save", "7 7"), ("hz", "6")];
    let mut config = set(&files.load(&["--port", "9"]).unwrap(), &changes).unwrap();
    config.replicaof = None;

    config.rewrite(&files.main).unwrap();
    assert_eq!(files.load(&[]).unwrap(), config);
    let text = fs::read_to_string(&files.main).unwrap();
    assert!(text.starts_with("# mine\ntimeout 0\nsave 7 7\nhz 6\ninclude more.conf\n"), "{text}");

    config.rewrite(&files.main).unwrap();
    assert_eq!(files.load(&[]).unwrap(), config);
    assert_eq!(fs::read_to_string(&files.main).unwrap().len(), text.len());
}

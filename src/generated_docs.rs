//! Keeps the generated ends of pages under docs/ in step with the tables that they come from.

const MARKER: &str = "<!-- The rest is generated: EBBTIDE_UPDATE_DOCS=1 cargo test docs -->\n";

/// Fails unless the page ends with `generated`, or rewrites it if `EBBTIDE_UPDATE_DOCS` is set.
pub(crate) fn check(name: &str, generated: &str) {
    let file = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
    let page = std::fs::read_to_string(&file).unwrap();
    let current = [page.split_once(MARKER).unwrap().0, MARKER, generated].concat();
    if std::env::var_os("EBBTIDE_UPDATE_DOCS").is_some() {
        std::fs::write(file, current).unwrap();
    } else {
        assert!(page == current, "{name} is stale: run EBBTIDE_UPDATE_DOCS=1 cargo test docs");
    }
}

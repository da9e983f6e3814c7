//! The table of settings as text for people: `serve --help` and docs/configuration.md.

use super::table::SETTINGS;

/// Every setting as a flag, with its default and purpose.
pub fn flag_summary() -> String {
    let mut text = String::new();
    for section in SETTINGS.chunk_by(|a, b| a.section == b.section) {
        text += &format!("{}:\n", section[0].section);
        for setting in section {
            let (name, accepts, default) = (&setting.name, &setting.accepts, setting.default);
            text += &format!("  --{name} <{accepts}>  [default: {default:?}]\n        {}\n", setting.doc);
        }
        text += "\n";
    }
    text
}

#[cfg(test)]
mod tests {
    use super::super::foreign;
    use super::super::setting::Change;
    use super::SETTINGS;

    fn reference() -> String {
        let mut text = String::new();
        for section in SETTINGS.chunk_by(|a, b| a.section == b.section) {
            text += &format!("\n## {}\n\n", section[0].section);
            text += "| Setting | Values | Default | CONFIG SET | Meaning |\n|---|---|---|---|---|\n";
            for setting in section {
                let names = setting.names().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
                let default = if setting.default.is_empty() { "\"\"" } else { setting.default };
                let live = if setting.change == Change::Live { "yes" } else { "no" };
                let (accepts, doc) = (&setting.accepts, setting.doc);
                text += &format!("| {names} | {accepts} | `{default}` | {live} | {doc} |\n");
            }
        }
        text +=
            "\n## Directives that stop start-up\n\n| Directive | Why, unless it is turned off |\n|---|---|\n";
        let mut ignored = Vec::new();
        for directive in foreign::all() {
            match directive.refusal {
                Some(why) => text += &format!("| `{}` | {why}. |\n", directive.name),
                None => ignored.push(format!("`{}`", directive.name)),
            }
        }
        let lines: Vec<_> = ignored.chunks(4).map(|names| names.join(", ")).collect();
        text + "\n## Directives without effect\n\n" + &lines.join(",\n") + "\n"
    }

    #[test]
    fn the_configuration_page_is_current() {
        crate::generated_docs::check("configuration.md", &reference());
    }
}

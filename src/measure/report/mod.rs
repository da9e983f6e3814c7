//! The report: one HTML page with its plots inline, and no script or outside resource.

mod plots;

use anyhow::Result;

use super::output::Results;

const STYLE: &str = include_str!("style.css");

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn table(results: &Results) -> String {
    let rows = results.rows().into_iter().enumerate().map(|(row, cells)| {
        let cells = cells.iter().enumerate().map(|(column, text)| {
            let tag = if row == 0 || column == 0 { "th" } else { "td" };
            format!("<{tag}>{}</{tag}>", escaped(text))
        });
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    });
    format!("<div class=\"wide\"><table>\n{}</table></div>", rows.collect::<String>())
}

fn legend(results: &Results) -> String {
    let items = results.runs.iter().enumerate().map(|(index, run)| {
        let plotters::style::RGBColor(red, green, blue) = plots::colour(index);
        format!("<li style=\"border-color: rgb({red} {green} {blue})\">{}</li>", escaped(&run.label()))
    });
    format!("<ul class=\"legend\">{}</ul>", items.collect::<String>())
}

pub(super) fn page(results: &Results) -> Result<String> {
    let (title, table, legend) = (escaped(&results.title()), table(results), legend(results));
    let note = results.note().unwrap_or_default();
    let dead_keys = plots::dead_keys(results.runs)?;
    let latency = plots::latency(results.runs)?;
    let reclaim_time = plots::reclaim_time(results.runs)?;
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Expiry: {title}</title>
<style>{STYLE}</style>
</head>
<body>
<h1>How soon dead keys go, and what it costs</h1>
<p>{title}</p>
{table}
<p>{note}</p>
<h2>Dead keys over time</h2>
<p>Keys that are past their deadline and still held. A line ends when its run does. A second plot,
if there is one,
is a close-up of the first.</p>
{legend}
{dead_keys}
<h2>Request latency</h2>
<p>Measured from each request's scheduled time, so a stall counts for every request that it delays.</p>
{legend}
{latency}
<h2>Reclaim time by sweeper count</h2>
<p>From the last deadline until 99% of the keys that died are gone.
Each run is named strategy × sweepers.</p>
{reclaim_time}
</body>
</html>
"#
    ))
}
